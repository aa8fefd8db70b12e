//! The one typed event stream. An event carries facts; each reporter chooses the words.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Diagnostic, ErrorClass, NodeId, ObjectRef};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Counts from 1 within a run.
    pub seq: u64,
    #[serde(rename = "ts")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    pub fn new(seq: u64, at: Timestamp, kind: EventKind) -> Self {
        Self { seq, at, kind }
    }
}

/// What happened. A `node` of `None` stands for the run as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum EventKind {
    RunStarted {
        run_id: String,
        command: Command,
        stack: String,
        profile: Option<String>,
        concurrency: usize,
        nodes: Vec<PlannedNode>,
    },
    /// Attempts count from 1.
    NodeStarted {
        node: NodeId,
        attempt: u32,
    },
    PhaseStarted {
        node: NodeId,
        phase: Phase,
    },
    ObjectChanged {
        node: NodeId,
        object: ObjectRef,
        change: ObjectChange,
    },
    /// `stalled` tells a rollout in trouble from one that is not done; `others` counts further unready objects.
    NodeWaiting {
        node: NodeId,
        object: ObjectRef,
        reason: String,
        stalled: bool,
        others: usize,
    },
    /// A request met a transient fault and will be sent again.
    RequestRetried {
        node: NodeId,
        error: Diagnostic,
    },
    /// A node is ready to start, but `limit` others of its budget are running.
    BudgetWait {
        node: NodeId,
        budget: String,
        limit: usize,
    },
    ConcurrencyChanged {
        from: usize,
        to: usize,
        class: Option<ErrorClass>,
    },
    HookStarted {
        node: Option<NodeId>,
        hook: String,
        stage: String,
    },
    HookOutput {
        node: Option<NodeId>,
        hook: String,
        line: String,
    },
    HookFinished {
        node: Option<NodeId>,
        hook: String,
        stage: String,
        error: Option<Diagnostic>,
    },
    HookSkipped {
        node: Option<NodeId>,
        hook: String,
        stage: String,
        reason: String,
    },
    Warning {
        node: Option<NodeId>,
        warning: Diagnostic,
    },
    NodeSucceeded {
        node: NodeId,
        outcome: Outcome,
    },
    /// One attempt failed. With `retry_in_ms`, another follows.
    NodeFailed {
        node: NodeId,
        attempt: u32,
        error: Diagnostic,
        retry_in_ms: Option<u64>,
    },
    NodeBlocked {
        node: NodeId,
        by: NodeId,
    },
    /// An interrupt came. Running nodes are closing their records.
    RunInterrupted,
    /// `error` is a failure of the run itself, such as that of a run-once hook.
    RunFinished {
        status: RunStatus,
        error: Option<Diagnostic>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedNode {
    pub id: NodeId,
    /// The nodes that go before it in this run.
    pub after: Vec<NodeId>,
}

impl PlannedNode {
    pub fn new(id: NodeId, after: Vec<NodeId>) -> Self {
        Self { id, after }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Command {
    Apply,
    Delete,
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    Render,
    Crds,
    Install,
    Upgrade,
    Repair,
    Wait,
    Verify,
    Rollback,
    Uninstall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ObjectChange {
    Created,
    Updated,
    Adopted,
    Deleted,
}

/// What a node's success came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    Installed {
        revision: u64,
    },
    Upgraded {
        revision: u64,
    },
    Unchanged {
        revision: u64,
    },
    /// Objects that had drifted were put back as the revision has them.
    Repaired {
        revision: u64,
        objects: usize,
    },
    RolledBack {
        revision: u64,
        to: u64,
    },
    Deleted,
    /// There was nothing to delete.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunStatus {
    Succeeded,
    Failed,
    Interrupted,
}

//! The one typed event stream. An event carries facts; each reporter chooses the words.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::{Diagnostic, NodeId, ObjectRef};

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
    /// Another run holds the lock. Its Lease frees itself unless it is renewed within `ttl_seconds`.
    LockWaiting {
        cluster: String,
        holder: String,
        holder_run_id: String,
        ttl_seconds: u64,
    },
    /// It follows the start of a run that carries on another.
    RunResumed {
        from: String,
    },
    /// Attempts count from 1, and on through a resumed run.
    NodeStarted {
        node: NodeId,
        attempt: u32,
    },
    PhaseStarted {
        node: NodeId,
        phase: Phase,
    },
    /// A revision is about to be written, with `stamp` as its time. `previous` is the one that is deployed.
    RevisionStarted {
        node: NodeId,
        revision: u64,
        stamp: Timestamp,
        previous: Option<u64>,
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
        reason: SkipReason,
    },
    Warning {
        node: Option<NodeId>,
        warning: Diagnostic,
    },
    /// The node's outputs or status, with each one that holds a secret masked. It comes before its success.
    NodeOutputs {
        node: NodeId,
        outputs: serde_json::Map<String, serde_json::Value>,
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

impl EventKind {
    /// The node that the event is about, unless it is about the run.
    pub fn node(&self) -> Option<&NodeId> {
        match self {
            Self::NodeStarted { node, .. }
            | Self::PhaseStarted { node, .. }
            | Self::RevisionStarted { node, .. }
            | Self::ObjectChanged { node, .. }
            | Self::NodeWaiting { node, .. }
            | Self::RequestRetried { node, .. }
            | Self::BudgetWait { node, .. }
            | Self::NodeOutputs { node, .. }
            | Self::NodeSucceeded { node, .. }
            | Self::NodeFailed { node, .. }
            | Self::NodeBlocked { node, .. } => Some(node),
            Self::HookStarted { node, .. }
            | Self::HookOutput { node, .. }
            | Self::HookFinished { node, .. }
            | Self::HookSkipped { node, .. }
            | Self::Warning { node, .. } => node.as_ref(),
            Self::RunStarted { .. }
            | Self::RunResumed { .. }
            | Self::ConcurrencyChanged { .. }
            | Self::LockWaiting { .. }
            | Self::RunInterrupted
            | Self::RunFinished { .. } => None,
        }
    }

    /// Rewrites all text that may quote a value, as masking needs.
    pub fn map_text(&mut self, rewrite: impl Fn(&str) -> String) {
        match self {
            Self::ObjectChanged { object, .. } => object.name = rewrite(&object.name),
            Self::NodeWaiting { object, reason, .. } => {
                (object.name, *reason) = (rewrite(&object.name), rewrite(reason));
            }
            Self::HookOutput { line, .. } => *line = rewrite(line),
            Self::RequestRetried { error, .. }
            | Self::HookFinished { error: Some(error), .. }
            | Self::Warning { warning: error, .. }
            | Self::NodeFailed { error, .. }
            | Self::RunFinished { error: Some(error), .. } => *error = error.clone().map_text(rewrite),
            // Listed, so that a new kind of event has to be thought about.
            Self::RunStarted { .. }
            | Self::NodeStarted { .. }
            | Self::RunResumed { .. }
            | Self::PhaseStarted { .. }
            | Self::RevisionStarted { .. }
            | Self::BudgetWait { .. }
            | Self::NodeOutputs { .. }
            | Self::ConcurrencyChanged { .. }
            | Self::HookStarted { .. }
            | Self::HookFinished { error: None, .. }
            | Self::HookSkipped { .. }
            | Self::NodeSucceeded { .. }
            | Self::NodeBlocked { .. }
            | Self::LockWaiting { .. }
            | Self::RunInterrupted
            | Self::RunFinished { error: None, .. } => {}
        }
    }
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

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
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

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ObjectChange {
    Created,
    Updated,
    Adopted,
    /// It has passed to this node from another.
    Moved,
    Deleted,
}

/// Why a hook did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SkipReason {
    OnlyAfterSuccess,
    OnlyAfterFailure,
    Sandbox,
    /// It succeeded in a run that was cut short.
    FinishedEarlier,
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
    /// It succeeded in the run that this one carries on. A deleted node has no revision.
    AlreadyDone {
        revision: Option<u64>,
    },
}

impl Outcome {
    /// The one that the node is at now.
    pub fn revision(self) -> Option<u64> {
        match self {
            Self::Installed { revision }
            | Self::Upgraded { revision }
            | Self::Unchanged { revision }
            | Self::Repaired { revision, .. }
            | Self::RolledBack { revision, .. } => Some(revision),
            Self::AlreadyDone { revision } => revision,
            Self::Deleted | Self::Absent => None,
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Installed { .. } => "installed",
            Self::Upgraded { .. } => "upgraded",
            Self::Unchanged { .. } => "unchanged",
            Self::Repaired { .. } => "repaired",
            Self::RolledBack { .. } => "rolled back",
            Self::Deleted => "deleted",
            Self::Absent => "not installed",
            Self::AlreadyDone { .. } => "already done",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.verb();
        match (*self, self.revision()) {
            (Self::Repaired { revision, objects }, _) => {
                write!(f, "{verb} {}, revision {revision}", count(objects, "object"))
            }
            (Self::RolledBack { revision, to }, _) => {
                write!(f, "{verb} to revision {to}, as revision {revision}")
            }
            (_, Some(revision)) => write!(f, "{verb}, revision {revision}"),
            (_, None) => f.write_str(verb),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunStatus {
    Succeeded,
    Failed,
    Interrupted,
}

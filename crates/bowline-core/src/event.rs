//! The one typed event stream. An event carries facts; each reporter chooses the words.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum EventKind {
    RunStarted { command: Command, stack: String, nodes: Vec<NodeId> },
    NodeStarted { node: NodeId, attempt: u32 },
    NodeWaiting { node: NodeId, object: ObjectRef, reason: String },
    Warning { node: Option<NodeId>, warning: Diagnostic },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Command {
    Apply,
    Delete,
    Rollback,
}

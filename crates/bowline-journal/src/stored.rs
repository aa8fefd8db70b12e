//! A run that has been read back.

use std::collections::HashSet;

use bowline_core::event::{Event, EventKind, Phase};
use bowline_core::{Diagnostic, ErrorCode, NodeId};
use jiff::Timestamp;

use crate::{Integrity, NodeStatus, NodeSummary, Progress, RecordedNode, RunRecord, Status, Summary};

#[derive(Clone, Debug)]
pub struct StoredRun {
    pub record: RunRecord,
    pub events: Vec<Event>,
    pub summary: Summary,
    pub integrity: Integrity,
}

/// A revision that a run set out to write. It may have been stopped before it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub revision: u32,
    pub stamp: Timestamp,
    /// The one that was deployed until then.
    pub previous: Option<u32>,
}

impl StoredRun {
    pub(crate) fn new(record: RunRecord, events: Vec<Event>, integrity: Integrity, is_alive: bool) -> Self {
        let mut summary = Summary::new(&record);
        events.iter().for_each(|event| summary.record(event));
        if summary.entry.status == Status::Running && !is_alive {
            summary.entry.status = Status::Abandoned;
        }
        Self { record, events, summary, integrity }
    }

    pub fn id(&self) -> &str {
        &self.record.run_id
    }

    pub fn verify(&self) -> Result<(), Diagnostic> {
        self.integrity.fault().map_or(Ok(()), |fault| {
            Err(Diagnostic::coded(
                ErrorCode::JournalFailed,
                format!("the record of run {} has been altered", self.id()),
            )
            .with_cause(fault))
        })
    }

    pub fn progress(&self, node: &RecordedNode) -> Progress {
        let Some(now) = self.summary.nodes.get(&node.id).filter(|now| now.started_at.is_some()) else {
            return node.earlier;
        };
        let has_failed = now.status != NodeStatus::Succeeded;
        let was_verifying = now.last_attempt().any(|step| step.phase == Phase::Verify);
        Progress {
            attempts: now.attempt,
            outcome: now.outcome,
            has_failed,
            applied: now.revision.or(node.earlier.applied).filter(|_| has_failed && was_verifying),
        }
    }

    /// The nodes that it set out to prune. They were in no file, and so are not in its plan.
    pub fn pruned(&self) -> impl Iterator<Item = (&NodeId, &NodeSummary)> {
        let planned: HashSet<&NodeId> = self.record.nodes.iter().map(|node| &node.id).collect();
        self.summary.nodes.iter().filter(move |(id, _)| !planned.contains(id))
    }

    /// Oldest first.
    pub fn revisions(&self) -> impl Iterator<Item = (&NodeId, Written)> {
        self.events.iter().filter_map(|event| match &event.kind {
            &EventKind::RevisionStarted { ref node, revision, stamp, previous, .. } => {
                Some((node, Written { revision, stamp, previous }))
            }
            _ => None,
        })
    }
}

//! Rolling back a whole run: what it takes for each node, by the run's record and the node's history.

use std::collections::HashMap;

use bowline_core::event::{EventKind, ObjectChange, Outcome, Phase};
use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_journal::{StoredRun, Written};
use bowline_stack::{Node, Plan, Problems};

use super::{NodeDisposition, Presence, RecordingBuilder};
use crate::context::faults::Faults;
use crate::kinds::revisions_of;
use crate::run::select::for_each;
use crate::store::history::{RevisionSummary, Status};

impl RecordingBuilder<'_> {
    /// Every node is judged before any is touched.
    pub(crate) async fn undo(
        &self,
        run: &StoredRun,
        undoings: &[StoredRun],
        plan: &Plan,
    ) -> Result<HashMap<NodeId, NodeDisposition>, Problems> {
        let mut written: HashMap<&NodeId, Vec<Written>> = HashMap::new();
        for (node, revision) in [run].into_iter().chain(undoings).flat_map(StoredRun::revisions) {
            written.entry(node).or_default().push(revision);
        }
        let mut faults = Faults::default();
        for event in &run.events {
            // Its new node would go first and delete it, and its old one may be gone.
            if let EventKind::ObjectChanged { node, object, change: ObjectChange::Moved, .. } = &event.kind {
                let error = Diagnostic::coded(
                    ErrorCode::CannotUndo,
                    format!("the run moved {object} between nodes, which a rollback cannot undo"),
                );
                faults.add(node, error.with_hint("apply the earlier files, which moves it back"));
            }
        }
        for (id, node) in &run.summary.nodes {
            if written.contains_key(id) && plan.position(id).is_none() {
                let error = Diagnostic::coded(
                    ErrorCode::CannotUndo,
                    "the run changed a node that is no longer in the stack's files",
                );
                faults.add(id, error.with_hint("roll back from the commit that the run was made from"));
            } else if !written.contains_key(id)
                && node.steps.iter().any(|step| step.phase == Phase::Uninstall)
            {
                let warning = Diagnostic::coded(
                    ErrorCode::CannotUndo,
                    "the run deleted this node with its revisions, so it is not restored",
                );
                self.context.events.warn(Some(id), warning.with_hint("apply it from the files that had it"));
            }
        }
        let allow_drift = self.stack.settings.resume.allow_drift.value;
        let disposition = async |node: &Node| {
            let Some(written) = written.get(&node.id) else {
                return Ok(match self.presence(node).await? {
                    Presence::Deployed { revision, .. } => leave(Some(revision)),
                    _ => leave(None),
                });
            };
            let history = revisions_of(&self.cx(node).await?).await?;
            Trail { history: &history, written }.disposition(allow_drift)
        };
        let dispositions = for_each(plan.nodes(), disposition).await.into_iter();
        let dispositions = dispositions
            .filter_map(|(node, disposition)| Some((node.id.clone(), faults.keep(&node.id, disposition)?)));
        let dispositions: HashMap<NodeId, NodeDisposition> = dispositions.collect();
        let goes = |id: &NodeId| matches!(dispositions.get(id), Some(NodeDisposition::Undo { to: None, .. }));

        for node in plan.nodes().iter().filter(|node| !allow_drift && !written.contains_key(&node.id)) {
            if let Some(need) = node.needs.iter().find(|need| need.is_required() && goes(&need.id))
                && let Presence::Deployed { since, .. } = self.presence(node).await?
                && since > run.record.created_at
            {
                let error = Diagnostic::coded(
                    ErrorCode::StillNeeded,
                    format!("`{}` has been deployed since the run, and needs it", node.id),
                );
                faults.add(
                    &need.id,
                    error.with_hint(
                        "roll back the later run first, or pass --allow-drift to uninstall it all the same",
                    ),
                );
            }
        }
        if let Some((gone, _)) =
            run.pruned().find(|(_, node)| node.started_at.is_some()).filter(|_| !allow_drift)
        {
            let error = Diagnostic::coded(
                ErrorCode::CannotUndo,
                format!("the run pruned `{gone}`, which a rollback cannot bring back"),
            )
            .with_note("uninstalling a node that took its place would leave neither")
            .with_hint(
                "apply the earlier files with --prune, or pass --allow-drift to uninstall all the same",
            );
            for node in plan.nodes().iter().filter(|node| goes(&node.id)) {
                faults.add(&node.id, error.clone());
            }
        }
        faults.check().map(|()| dispositions)
    }
}

fn leave(revision: Option<u32>) -> NodeDisposition {
    NodeDisposition::Leave(revision.map_or(Outcome::Absent, |revision| Outcome::Unchanged { revision }))
}

/// One node's revisions in the cluster, and those that the run and its rollbacks set out to write. Oldest first.
struct Trail<'a> {
    history: &'a [RevisionSummary],
    written: &'a [Written],
}

impl Trail<'_> {
    fn disposition(&self, allow_drift: bool) -> Result<NodeDisposition, Diagnostic> {
        let before = self.written.first().and_then(|first| first.previous);
        let Some(latest) = self.history.last() else {
            return match before {
                Some(_) if !allow_drift => {
                    Err(Diagnostic::coded(ErrorCode::CannotUndo, "it has been deleted since the run")
                        .with_hint("pass --allow-drift to roll back the rest"))
                }
                _ => Ok(leave(None)),
            };
        };
        let number = latest.number;
        let since = self.written.first().map_or(number, |first| first.revision);
        let is_back =
            latest.status == Status::Deployed && before.is_some_and(|before| self.are_alike(number, before));
        // A rollback that was killed at its very end has left the revision before it deployed too.
        if is_back
            && latest.restores.is_some()
            && self.history.iter().rev().skip(1).any(|earlier| earlier.status == Status::Deployed)
        {
            return Ok(NodeDisposition::Undo { since, to: latest.restores });
        }
        if is_back || self.written.iter().all(|written| written.revision > number && before <= Some(number)) {
            return Ok(leave(Some(number)));
        }
        let is_own = |written: &Written| {
            self.find(written.revision).is_some_and(|found| found.updated == Some(written.stamp))
                && (self.are_alike(number, written.revision) || self.is_withdrawn_after(written.revision))
        };
        if !allow_drift && !self.written.iter().any(is_own) {
            return Err(Diagnostic::coded(
                ErrorCode::CannotUndo,
                format!("it has changed since the run: revision {number} is not the run's"),
            )
            .with_hint("roll back the later run first, or pass --allow-drift to undo that change too"));
        }
        let Some(before) = before else { return Ok(NodeDisposition::Undo { since, to: None }) };
        self.find(before).map(|found| NodeDisposition::Undo { since, to: Some(found.number) }).ok_or_else(
            || {
                Diagnostic::coded(
                    ErrorCode::RevisionNotFound,
                    format!("revision {before}, which the run replaced, is no longer in its history"),
                )
                .with_hint(
                    "apply the earlier files instead; `apply.historyMax` sets how many revisions are kept",
                )
            },
        )
    }

    fn find(&self, number: u32) -> Option<&RevisionSummary> {
        self.history.iter().find(|revision| revision.number == number)
    }

    /// Whether the revisions after this one are an install that has been undone.
    fn is_withdrawn_after(&self, number: u32) -> bool {
        let mut later = self.history.iter().filter(|revision| revision.number > number);
        later.all(|revision| revision.details.as_ref().is_some_and(|details| details.withdrawn))
    }

    /// Whether both are copies of one revision.
    fn are_alike(&self, one: u32, other: u32) -> bool {
        let copied = |&number: &u32| self.find(number)?.restores.filter(|&source| source < number);
        let original = |number| std::iter::successors(Some(number), copied).last();
        original(one) == original(other)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::store::history::History;

    /// Each revision is its status, with `<N` for a rollback to N and `!` if someone else wrote it.
    fn disposition(
        history: &[&str],
        revision: u32,
        previous: Option<u32>,
    ) -> Result<NodeDisposition, String> {
        let mut history = History::of(&history.join(" ")).revisions;
        for revision in history.iter_mut().filter(|revision| !revision.is_helms) {
            revision.updated = Some(Timestamp::UNIX_EPOCH);
        }
        let written = [Written { revision, stamp: Timestamp::UNIX_EPOCH, previous }];
        Trail { history: &history, written: &written }
            .disposition(false)
            .map_err(|error| error.message.clone())
    }

    #[test]
    fn what_the_run_wrote_is_taken_back_in_whatever_state_it_is() {
        for status in ["deployed", "failed", "pending-upgrade"] {
            assert_eq!(
                disposition(&["superseded", status], 2, Some(1)),
                Ok(NodeDisposition::Undo { since: 2, to: Some(1) })
            );
            assert_eq!(disposition(&[status], 1, None), Ok(NodeDisposition::Undo { since: 1, to: None }));
        }
        let after_a_later_run_was_undone = ["superseded", "superseded", "superseded!", "deployed<2!"];
        assert_eq!(
            disposition(&after_a_later_run_was_undone, 2, Some(1)),
            Ok(NodeDisposition::Undo { since: 2, to: Some(1) })
        );
    }

    #[test]
    fn what_was_never_written_or_is_back_already_is_left() {
        assert_eq!(disposition(&["deployed"], 2, Some(1)), Ok(leave(Some(1))));
        assert_eq!(disposition(&["superseded", "failed", "deployed<1"], 2, Some(1)), Ok(leave(Some(3))));
        assert_eq!(disposition(&[], 1, None), Ok(leave(None)));
    }

    #[test]
    fn a_rollback_that_left_two_revisions_deployed_is_finished() {
        let finish = NodeDisposition::Undo { since: 2, to: Some(1) };
        assert_eq!(disposition(&["superseded", "deployed", "deployed<1"], 2, Some(1)), Ok(finish));
    }

    #[test]
    fn the_work_of_others_is_refused_even_under_the_same_number() {
        assert!(
            disposition(&["superseded", "superseded", "deployed!"], 2, Some(1))
                .unwrap_err()
                .contains("revision 3")
        );
        assert!(disposition(&["deployed!"], 1, None).unwrap_err().contains("changed since"));
        assert!(disposition(&[], 2, Some(1)).unwrap_err().contains("deleted since"));
    }
}

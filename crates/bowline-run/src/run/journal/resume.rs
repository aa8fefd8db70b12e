//! Carrying on an earlier run.

use std::collections::{BTreeMap, HashMap, HashSet};

use bowline_core::event::{Command, Outcome};
use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_journal::{NodeStatus, Progress, RecordedNode, RunRecord, StoredRun};
use bowline_stack::{Plan, Problems};
use jiff::Timestamp;

use super::{NodeDisposition, Presence, RecordingBuilder};
use crate::context::faults::Faults;
use crate::run::select::for_each;

const MOST_CHANGES: usize = 30;

impl RecordingBuilder<'_> {
    /// Narrows `plan` to what is scheduled, and fills in `record` how far each node has got.
    pub(crate) async fn resume(
        &self,
        earlier: &StoredRun,
        replan: bool,
        record: &mut RunRecord,
        plan: &mut Plan,
    ) -> Result<HashMap<NodeId, NodeDisposition>, Problems> {
        let settings = &self.stack.settings.resume;
        let then: BTreeMap<_, _> = earlier.record.nodes.iter().map(|node| (&node.id, node)).collect();
        let mut left_behind = Vec::new();
        if !replan {
            self.judge_drift(earlier.id(), drift(record, &earlier.record), settings.allow_drift.value)?;
            left_behind
                .extend(record.nodes.extract_if(.., |node| !then.contains_key(&node.id)).map(|node| node.id));
        }
        record.resumes = Some(earlier.id().to_owned());
        for node in &mut record.nodes {
            let Some(&old) = then.get(&node.id) else { continue };
            node.earlier = earlier.progress(old);
            if node.input_hash == old.input_hash {
                continue;
            }
            if node.earlier.outcome.is_some() && !replan {
                // It is left as it is, so its record goes on saying what it was applied from.
                (node.input, node.input_hash) = (old.input.clone(), old.input_hash);
                left_behind.push(node.id.clone());
            } else {
                (node.earlier.outcome, node.earlier.applied) = (None, None);
            }
        }
        self.forget_overtaken(&mut record.nodes, plan, earlier.summary.entry.updated_at).await?;

        let is_scheduled = |node: &&RecordedNode| node.earlier.has_failed || !settings.rerun_failed.value;
        let waiting =
            record.nodes.iter().filter(|node| !is_scheduled(node) && node.earlier.outcome.is_none());
        left_behind.extend(waiting.map(|node| node.id.clone()));
        self.judge_pruning(earlier, &left_behind)?;
        let scheduled: Vec<&RecordedNode> = record.nodes.iter().filter(is_scheduled).collect();
        if scheduled.is_empty() {
            let lack =
                if settings.rerun_failed.value { "failed node" } else { "node that is still selected" };
            return Err(Diagnostic::coded(
                ErrorCode::CannotResume,
                format!("run {} has no {lack}", earlier.id()),
            )
            .with_hint(format!("`bowline {} --resume --replan` does all that is left", self.command))
            .into());
        }
        *plan = plan.only(scheduled.iter().map(|node| &node.id))?;
        Ok(scheduled.iter().filter_map(|node| Some((node.id.clone(), disposition(node.earlier)?))).collect())
    }

    /// A node that is left behind may be the one that replaces a removed node, or may still need it.
    fn judge_pruning(&self, earlier: &StoredRun, left_behind: &[NodeId]) -> Result<(), Diagnostic> {
        if self.prunes {
            let Some(node) = left_behind.first() else { return Ok(()) };
            return Err(Diagnostic::coded(
                ErrorCode::PruneRefused,
                "--prune needs every selected node to be as the files have it",
            )
            .with_note(format!("this run would leave `{node}` as it is"))
            .with_hint("`bowline apply --replan --prune` does all that is left, and then prunes"));
        }
        for (id, _) in earlier.pruned().filter(|(_, node)| node.status != NodeStatus::Succeeded) {
            let warning = Diagnostic::coded(
                ErrorCode::PruneIncomplete,
                format!("run {} had yet to prune this node", earlier.id()),
            );
            self.context.events.warn(Some(id), warning.with_hint("only `apply --prune` does that"));
        }
        Ok(())
    }

    fn judge_drift(
        &self,
        run_id: &str,
        mut changes: Vec<String>,
        is_allowed: bool,
    ) -> Result<(), Diagnostic> {
        if changes.is_empty() {
            return Ok(());
        }
        if changes.len() > MOST_CHANGES {
            let more = changes.split_off(MOST_CHANGES).len();
            changes.push(format!("and {more} more"));
        }
        let drift =
            Diagnostic::coded(ErrorCode::CannotResume, format!("the stack has changed since run {run_id}"));
        let drift = changes.into_iter().fold(drift, Diagnostic::with_note);
        if !is_allowed {
            return Err(drift.with_hint(
                "pass --replan to take in every change, or --allow-drift to leave the nodes that succeeded as they are",
            ));
        }
        self.context
            .events
            .warn(None, drift.with_hint("nodes that succeeded, and new ones, are left as they are"));
        Ok(())
    }

    /// What was applied counts only while its revision is the deployed one, and the outputs that it read still stand.
    /// What was deleted counts only while it stays away.
    async fn forget_overtaken(
        &self,
        nodes: &mut [RecordedNode],
        plan: &Plan,
        ended_at: Timestamp,
    ) -> Result<(), Problems> {
        let claims = nodes.iter().filter(|node| disposition(node.earlier).is_some());
        let claims: HashMap<&NodeId, Option<u32>> = claims
            .map(|RecordedNode { id, earlier, .. }| {
                (id, earlier.outcome.and_then(Outcome::revision).or(earlier.applied))
            })
            .collect();
        let claimed = plan.nodes().iter().filter(|node| claims.contains_key(&node.id));
        let (mut faults, mut in_effect) = (Faults::default(), HashSet::new());
        for (node, presence) in for_each(claimed, |node| self.presence(node)).await {
            let stands = match faults.keep(&node.id, presence) {
                Some(Presence::Absent) => self.command == Command::Delete,
                // A node that is deleted and installed again uses the same numbers.
                Some(Presence::Deployed { revision, since }) => {
                    claims[&node.id] == Some(revision) && since <= ended_at
                }
                _ => false,
            };
            in_effect.extend(stands.then_some(&node.id));
        }
        let readers = plan.dag().order().iter().filter(|_| self.command == Command::Apply);
        for node in readers.map(|&position| &plan.nodes()[position]) {
            let mut producers = node.references.iter().map(|reference| &reference.producer);
            if producers.any(|id| plan.position(id).is_some() && !in_effect.contains(id)) {
                in_effect.remove(&node.id);
            }
        }
        for node in nodes.iter_mut().filter(|node| !in_effect.contains(&node.id)) {
            (node.earlier.outcome, node.earlier.applied) = (None, None);
        }
        faults.check()
    }
}

fn disposition(progress: Progress) -> Option<NodeDisposition> {
    match progress.outcome {
        Some(outcome) => Some(NodeDisposition::Leave(Outcome::AlreadyDone { revision: outcome.revision() })),
        None => progress.applied.map(|_| NodeDisposition::Verify),
    }
}

/// A line for each node that differs.
fn drift(now: &RunRecord, then: &RunRecord) -> Vec<String> {
    let mut old: BTreeMap<_, _> = then.nodes.iter().map(|node| (&node.id, node)).collect();
    let mut changes = now.input.changes_since(&then.input);
    for RecordedNode { id, input, .. } in &now.nodes {
        match old.remove(id).map(|old| input.changes_since(&old.input)) {
            None => changes.push(format!("{id} was not in that run")),
            Some(parts) if parts.is_empty() => {}
            Some(parts) => changes.push(format!("{id}: {}", parts.join(", "))),
        }
    }
    changes.extend(old.keys().map(|id| format!("{id} is no longer in the stack, or not selected")));
    changes
}

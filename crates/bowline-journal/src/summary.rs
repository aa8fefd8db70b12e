//! Where a run and each of its nodes stand, as the events tell it.

use std::collections::BTreeMap;
use std::fmt;

use bowline_core::event::{Command, Event, EventKind, Outcome, Phase, RunStatus};
use bowline_core::{Diagnostic, NodeId};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::RunRecord;

/// A run in one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunEntry {
    pub run_id: String,
    pub command: Command,
    pub stack_name: String,
    pub profile: Option<String>,
    pub status: Status,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    Interrupted,
    /// Its process is gone, and its end was never recorded.
    Abandoned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// All nodes.
    pub planned: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub blocked: usize,
    pub running: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub entry: RunEntry,
    /// A failure of the run itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Diagnostic>,
    /// The nodes that started, in that order.
    pub order: Vec<NodeId>,
    pub nodes: BTreeMap<NodeId, NodeSummary>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    pub status: NodeStatus,
    pub attempt: u32,
    pub after: Vec<NodeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// The last that the run set out to write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Diagnostic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<NodeId>,
    /// What it last said that it waits for, while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeStatus {
    #[default]
    Planned,
    Running,
    Succeeded,
    Failed,
    Blocked,
}

/// A checkpoint: one phase of one attempt.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub attempt: u32,
    pub phase: Phase,
    pub status: StepStatus,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepStatus {
    Running,
    Finished,
    Failed,
}

impl Status {
    /// Whether the run's end is on record.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Abandoned)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl RunEntry {
    pub fn elapsed(&self) -> SignedDuration {
        self.updated_at.duration_since(self.started_at)
    }

    /// As in `apply shop (prod)`.
    pub fn heading(&self) -> String {
        let profile = self.profile.as_ref().map(|profile| format!(" ({profile})")).unwrap_or_default();
        format!("{} {}{profile}", self.command, self.stack_name)
    }
}

impl Totals {
    pub(crate) fn not_started(&self) -> usize {
        self.planned.saturating_sub(self.succeeded + self.failed + self.blocked + self.running)
    }

    fn count_of(&mut self, status: NodeStatus) -> Option<&mut usize> {
        match status {
            NodeStatus::Planned => None,
            NodeStatus::Running => Some(&mut self.running),
            NodeStatus::Succeeded => Some(&mut self.succeeded),
            NodeStatus::Failed => Some(&mut self.failed),
            NodeStatus::Blocked => Some(&mut self.blocked),
        }
    }
}

/// Leaves out each count that is zero.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.succeeded, "succeeded"),
            (self.failed, "failed"),
            (self.blocked, "blocked"),
            (self.running, "unfinished"),
            (self.not_started(), "not started"),
        ];
        let parts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

impl Summary {
    pub(crate) fn new(record: &RunRecord) -> Self {
        let entry = RunEntry {
            run_id: record.run_id.clone(),
            command: record.command,
            stack_name: record.stack_name.clone(),
            profile: record.profile.clone(),
            status: Status::Running,
            started_at: record.created_at,
            updated_at: record.created_at,
            totals: Totals::default(),
        };
        Self { entry, error: None, order: Vec::new(), nodes: BTreeMap::new() }
    }

    pub(crate) fn record(&mut self, event: &Event) {
        self.entry.updated_at = self.entry.updated_at.max(event.at);
        match &event.kind {
            EventKind::RunStarted { nodes, .. } => {
                let summary = |after: &[NodeId]| NodeSummary { after: after.to_vec(), ..Default::default() };
                self.nodes = nodes.iter().map(|node| (node.id.clone(), summary(&node.after))).collect();
                self.entry.totals = Totals { planned: self.nodes.len(), ..Totals::default() };
            }
            EventKind::RunFinished { status, error, .. } => {
                self.error.clone_from(error);
                self.entry.status = match status {
                    RunStatus::Succeeded => Status::Succeeded,
                    RunStatus::Interrupted => Status::Interrupted,
                    _ => Status::Failed,
                };
            }
            kind => {
                let Some((id, node)) = kind.node().and_then(|id| Some((id, self.nodes.get_mut(id)?))) else {
                    return;
                };
                let (before, had_started) = (node.status, node.started_at.is_some());
                node.record(event);
                self.order.extend((node.started_at.is_some() && !had_started).then(|| id.clone()));
                self.entry.totals.count_of(before).into_iter().for_each(|count| *count -= 1);
                self.entry.totals.count_of(node.status).into_iter().for_each(|count| *count += 1);
            }
        }
    }

    /// `None` for a node that never started. One that did not end counts up to the last event.
    pub(crate) fn span_of(&self, node: &NodeSummary) -> Option<(Timestamp, Timestamp)> {
        Some((node.started_at?, node.ended_at.unwrap_or(self.entry.updated_at)))
    }

    pub fn time_of(&self, node: &NodeSummary) -> Option<SignedDuration> {
        self.span_of(node).map(|(start, end)| end.duration_since(start))
    }

    /// The chain that decided when the run ended: its last node, that one's last need, and so on, first to last.
    pub fn critical_path(&self) -> Vec<&NodeId> {
        let last = self.last_to_end(self.nodes.keys());
        let held_up_by = |id: &&NodeId| self.last_to_end(&self.nodes.get(*id)?.after);
        let mut path: Vec<&NodeId> = std::iter::successors(last, held_up_by).take(self.nodes.len()).collect();
        path.reverse();
        path
    }

    fn last_to_end<'a>(&self, among: impl IntoIterator<Item = &'a NodeId>) -> Option<&'a NodeId> {
        let ends = among.into_iter().filter_map(|id| Some((self.span_of(self.nodes.get(id)?)?.1, id)));
        ends.max().map(|(_, id)| id)
    }
}

impl NodeSummary {
    /// What became of the node, or what it is doing, in a line.
    pub fn detail(&self) -> String {
        let phase = || self.steps.last().map(|step| format!("in the phase {}", step.phase));
        let detail = match self.status {
            NodeStatus::Planned => None,
            NodeStatus::Running => self.waiting_for.clone().or_else(phase),
            NodeStatus::Succeeded => self.outcome.map(|outcome| outcome.to_string()),
            NodeStatus::Failed => self.error.as_ref().map(Diagnostic::gist),
            NodeStatus::Blocked => self.blocked_by.as_ref().map(|by| format!("by {by}")),
        };
        detail.unwrap_or_default()
    }

    fn record(&mut self, Event { at, kind, .. }: &Event) {
        match kind {
            EventKind::NodeStarted { attempt, .. } => {
                (self.status, self.attempt, self.error) = (NodeStatus::Running, *attempt, None);
                self.started_at.get_or_insert(*at);
            }
            EventKind::PhaseStarted { phase, .. } => {
                // In the middle of an attempt, these two take back what has just failed.
                let is_undoing = matches!(phase, Phase::Rollback | Phase::Uninstall)
                    && self.steps.last().is_some_and(|step| step.phase != *phase);
                self.end_step(*at, is_undoing);
                self.steps.push(Step {
                    attempt: self.attempt,
                    phase: *phase,
                    status: StepStatus::Running,
                    started_at: *at,
                    ended_at: None,
                });
            }
            EventKind::RevisionStarted { revision, .. } => self.revision = Some(*revision),
            EventKind::NodeWaiting { object, reason, .. } => {
                self.waiting_for = Some(format!("{} {}: {reason}", object.kind, object.name));
            }
            EventKind::NodeSucceeded { outcome, .. } => {
                self.end_step(*at, false);
                (self.status, self.ended_at, self.outcome) =
                    (NodeStatus::Succeeded, Some(*at), Some(*outcome));
            }
            EventKind::NodeFailed { error, retry_in_ms, .. } => {
                self.end_step(*at, true);
                self.error = Some(error.clone());
                if retry_in_ms.is_none() {
                    (self.status, self.ended_at) = (NodeStatus::Failed, Some(*at));
                }
            }
            EventKind::NodeBlocked { by, .. } => {
                (self.status, self.blocked_by) = (NodeStatus::Blocked, Some(by.clone()));
            }
            _ => {}
        }
    }

    /// An attempt fails in one step; those after it clean up.
    fn end_step(&mut self, at: Timestamp, has_failed: bool) {
        let is_failure = has_failed && self.last_attempt().all(|step| step.status != StepStatus::Failed);
        self.waiting_for = None;
        if let Some(step) = self.steps.last_mut().filter(|step| step.status == StepStatus::Running) {
            step.status = if is_failure { StepStatus::Failed } else { StepStatus::Finished };
            step.ended_at = Some(at);
        }
    }

    pub(crate) fn last_attempt(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().rev().take_while(|step| step.attempt == self.attempt)
    }
}

//! Where a run stands, as its events tell it.

use std::collections::{HashMap, HashSet, VecDeque};

use bowline::event::{
    Command, Event, EventKind, ObjectChange, Outcome, Phase, PlannedNode, RunStatus, SkipReason,
};
use bowline::{Diagnostic, NodeId};
use bowline_core::id::short_labels;
use jiff::{SignedDuration, Timestamp};

use super::words;
use crate::args::View;

/// In a log, a running node first says what it is waiting for after this long.
const FIRST_REMINDER: SignedDuration = SignedDuration::from_secs(10);
/// From then on, and after news of trouble, it is silent for this long.
const QUIET_TIME: SignedDuration = SignedDuration::from_secs(30);
/// One chart in a hundred releases gives the same warning a hundred times.
const MAX_REPEATS: usize = 3;

#[derive(Default)]
pub struct State {
    pub view: View,
    /// The latest starts and ends of hooks, for their panel.
    pub hook_lines: VecDeque<String>,
    pub heading: String,
    pub command: Option<Command>,
    pub concurrency: usize,
    pub began: Timestamp,
    pub ended: Option<(Timestamp, RunStatus)>,
    pub is_interrupted: bool,
    /// The run-once hook that is running.
    pub hook: Option<String>,
    pub error: Option<Diagnostic>,
    pub nodes: Vec<Node>,
    pub longest_label: usize,
    /// How many of the stack's hooks did not run because the cluster is a sandbox.
    pub hooks_held_back: usize,
    /// How often each warning came, by its text.
    warnings: HashMap<String, usize>,
    positions: HashMap<NodeId, usize>,
}

pub struct Node {
    pub id: NodeId,
    /// The shortest name that no other node of the run has.
    pub label: String,
    pub after: Vec<NodeId>,
    pub status: Status,
    pub attempt: u32,
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// What it is doing or waiting for.
    pub activity: String,
    pub is_stalled: bool,
    pub details: VecDeque<String>,
    pub outputs: serde_json::Map<String, serde_json::Value>,
    /// Those of its chart, after an install.
    pub notes: String,
    last_logged: Option<Timestamp>,
    /// When a retried request was last told of.
    last_retry: Option<Timestamp>,
    is_uninstalling: bool,
    /// Those that have started. A chart's are called `Kind/name`.
    hooks: HashSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Planned,
    Running,
    Retrying,
    Succeeded(Outcome),
    Failed(Diagnostic),
    Blocked(NodeId),
}

#[derive(Default)]
pub struct Totals {
    pub succeeded: usize,
    pub failed: usize,
    pub blocked: usize,
    pub running: usize,
    pub planned: usize,
}

impl State {
    pub fn new(view: View) -> Self {
        Self { view, ..Self::default() }
    }

    pub fn node(&self, id: &NodeId) -> Option<&Node> {
        self.nodes.get(*self.positions.get(id)?)
    }

    pub fn label<'a>(&'a self, id: &'a NodeId) -> &'a str {
        self.node(id).map_or(id.as_str(), |node| &node.label)
    }

    pub fn is_under_way(&self) -> bool {
        self.command.is_some() && self.ended.is_none()
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for node in &self.nodes {
            *match node.status {
                Status::Planned => &mut totals.planned,
                Status::Running | Status::Retrying => &mut totals.running,
                Status::Succeeded(_) => &mut totals.succeeded,
                Status::Failed(_) => &mut totals.failed,
                Status::Blocked(_) => &mut totals.blocked,
            } += 1;
        }
        totals
    }

    /// How many warnings were left out for repeating earlier ones.
    pub fn repeated_warnings(&self) -> usize {
        self.warnings.values().map(|count| count.saturating_sub(MAX_REPEATS)).sum()
    }

    /// The running nodes that a log has been silent about for too long. They count as told from now on.
    pub fn overdue(&mut self, now: Timestamp) -> Vec<&Node> {
        let is_overdue = |node: &&mut Node| match node.last_logged {
            _ if node.status != Status::Running => false,
            Some(last) => now.duration_since(last) >= QUIET_TIME,
            None => node.elapsed(now) >= FIRST_REMINDER,
        };
        let mut overdue: Vec<&mut Node> = self.nodes.iter_mut().filter(is_overdue).collect();
        overdue.iter_mut().for_each(|node| node.last_logged = Some(now));
        overdue.into_iter().map(|node| &*node).collect()
    }

    /// Says whether the event is worth a line, rather than routine or more of what was just said.
    pub fn record(&mut self, event: &Event) -> bool {
        if let EventKind::HookStarted { node, .. }
        | EventKind::HookFinished { node, .. }
        | EventKind::HookSkipped { node, .. } = &event.kind
        {
            let owner = node.as_ref().map_or("the stack", |id| self.label(id));
            self.hook_lines.push_back(format!("{owner}: {}", words::describe(&event.kind, self)));
            keep_last(&mut self.hook_lines, self.view.hook_lines());
        }
        match &event.kind {
            EventKind::RunStarted { command, stack, profile, concurrency, nodes, .. } => {
                let profile = profile.as_ref().map(|profile| format!(" ({profile})")).unwrap_or_default();
                (self.heading, self.command) = (format!("{command} {stack}{profile}"), Some(*command));
                (self.concurrency, self.began) = (*concurrency, event.at);
                self.nodes = nodes
                    .iter()
                    .zip(short_labels(&Vec::from_iter(nodes.iter().map(|node| &node.id))))
                    .map(|(planned, label)| Node::new(planned, label))
                    .collect();
                self.longest_label = self.nodes.iter().map(|node| node.label.len()).max().unwrap_or(0);
                self.positions =
                    nodes.iter().enumerate().map(|(index, node)| (node.id.clone(), index)).collect();
            }
            EventKind::ConcurrencyChanged { to, .. } => self.concurrency = *to,
            EventKind::HookStarted { node: None, .. } => self.hook = Some(words::describe(&event.kind, self)),
            EventKind::HookFinished { node: None, .. } => self.hook = None,
            EventKind::HookSkipped { reason: SkipReason::Sandbox, .. } => self.hooks_held_back += 1,
            EventKind::Warning { warning, .. } => {
                let count = self.warnings.entry(warning.to_string()).or_default();
                *count += 1;
                return *count <= MAX_REPEATS;
            }
            EventKind::RunInterrupted { .. } => self.is_interrupted = true,
            EventKind::RunFinished { status, error, .. } => {
                (self.ended, self.error) = (Some((event.at, *status)), error.clone())
            }
            kind => {
                let text = words::describe(kind, self);
                if let Some(&position) = kind.node().and_then(|id| self.positions.get(id)) {
                    let node = &mut self.nodes[position];
                    let is_news = node.record(event, text);
                    keep_last(&mut node.details, self.view.detail_lines());
                    return is_news;
                }
            }
        }
        true
    }
}

impl Node {
    fn new(planned: &PlannedNode, label: String) -> Self {
        Self {
            id: planned.id.clone(),
            label,
            after: planned.after.clone(),
            status: Status::Planned,
            attempt: 0,
            began: None,
            ended: None,
            activity: String::new(),
            is_stalled: false,
            details: VecDeque::new(),
            outputs: Default::default(),
            notes: String::new(),
            last_logged: None,
            last_retry: None,
            is_uninstalling: false,
            hooks: HashSet::new(),
        }
    }

    /// Up to `now` if it is still running.
    pub fn elapsed(&self, now: Timestamp) -> SignedDuration {
        self.began.map(|began| self.ended.unwrap_or(now).duration_since(began)).unwrap_or_default()
    }

    fn record(&mut self, event: &Event, text: String) -> bool {
        match &event.kind {
            EventKind::NodeStarted { attempt, .. } => {
                (self.status, self.attempt) = (Status::Running, *attempt);
                self.began.get_or_insert(event.at);
                self.take_up(text, false);
            }
            EventKind::NodeWaiting { stalled, .. } => return self.hold(text, *stalled, event.at),
            EventKind::RequestRetried { .. } => {
                let is_news = self.last_retry.is_none_or(|last| event.at.duration_since(last) >= QUIET_TIME);
                self.last_retry = if is_news { Some(event.at) } else { self.last_retry };
                self.take_up(text, true);
                return is_news;
            }
            EventKind::BudgetWait { .. } => self.take_up(text, false),
            EventKind::PhaseStarted { phase, .. } => {
                self.is_uninstalling = *phase == Phase::Uninstall;
                self.take_up(text, false);
            }
            EventKind::HookStarted { hook, .. } => {
                self.hooks.insert(hook.clone());
                self.take_up(text, false);
                // A chart's other hooks are accounts, roles and the like, which only serve these.
                return hook.split_once('/').is_none_or(|(kind, _)| matches!(kind, "Job" | "Pod"));
            }
            EventKind::ObjectChanged { object, change, .. } => {
                self.details.push_back(text);
                let is_hook = self.hooks.contains(&format!("{}/{}", object.kind, object.name));
                return !(is_hook || (self.is_uninstalling && *change == ObjectChange::Deleted));
            }
            EventKind::HookOutput { .. } | EventKind::ObjectEvent { .. } => self.details.push_back(text),
            EventKind::NodeFailed { retry_in_ms: Some(_), .. } => {
                self.status = Status::Retrying;
                self.take_up(text, true);
            }
            EventKind::NodeFailed { error, .. } => {
                (self.status, self.ended) = (Status::Failed(error.clone()), Some(event.at))
            }
            EventKind::NodeSucceeded { outcome, .. } => {
                (self.status, self.ended) = (Status::Succeeded(*outcome), Some(event.at))
            }
            EventKind::NodeOutputs { outputs, .. } => self.outputs.clone_from(outputs),
            EventKind::NodeNotes { notes, .. } => self.notes.clone_from(notes),
            EventKind::NodeBlocked { by, .. } => self.status = Status::Blocked(by.clone()),
            _ => {}
        }
        true
    }

    fn take_up(&mut self, activity: String, is_stalled: bool) {
        (self.activity, self.is_stalled) = (activity, is_stalled);
    }

    /// Trouble is news at once. Plain waiting is left to [`State::overdue`].
    fn hold(&mut self, reason: String, is_stalled: bool, at: Timestamp) -> bool {
        let is_news = is_stalled && !self.is_stalled;
        self.take_up(reason, is_stalled);
        if is_news {
            self.last_logged = Some(at);
        }
        is_news
    }
}

fn keep_last(lines: &mut VecDeque<String>, count: usize) {
    lines.drain(..lines.len().saturating_sub(count));
}

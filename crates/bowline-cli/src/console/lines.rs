//! The lines that an event leaves behind, in a log or above the live area of a terminal.

use bowline::event::{Event, EventKind, ObjectChange, Outcome, Phase, SkipReason};
use console::{Alignment, pad_str, truncate_str};
use jiff::Timestamp;

use super::frame::label_width;
use super::state::{Node, State};
use super::{warning_report, words};
use crate::args::{HelmLogs, LogLevel, NodeFilter, View};
use crate::report::styled;

/// The least verbose level that shows the event.
fn level_of(event: &EventKind) -> LogLevel {
    match event {
        EventKind::NodeFailed { .. } | EventKind::NodeBlocked { .. } | EventKind::RunInterrupted { .. } => {
            LogLevel::Error
        }
        EventKind::Warning { .. }
        | EventKind::RequestRetried { .. }
        | EventKind::NodeWaiting { stalled: true, .. } => LogLevel::Warn,
        EventKind::HookSkipped { reason: SkipReason::FinishedEarlier, .. } => LogLevel::Info,
        EventKind::NodeStarted { attempt: 1, .. }
        | EventKind::PhaseStarted { phase: Phase::Render | Phase::Wait, .. }
        | EventKind::HookFinished { error: None, .. }
        | EventKind::RevisionStarted { .. }
        | EventKind::HookSkipped { .. }
        | EventKind::NodeOutputs { .. }
        | EventKind::NodeNotes { .. }
        | EventKind::ObjectEvent { .. }
        | EventKind::ObjectChanged { change: ObjectChange::Created | ObjectChange::Updated, .. } => {
            LogLevel::Debug
        }
        _ => LogLevel::Info,
    }
}

/// Whether `--console-filter` lets the event through. It has no say in what concerns the whole run.
pub fn passes_filter(state: &State, event: &EventKind) -> bool {
    match state.view.console_filter {
        Some(NodeFilter::Running) => !matches!(event, EventKind::NodeSucceeded { .. }),
        Some(NodeFilter::Failed) => event.node().is_none() || level_of(event) <= LogLevel::Warn,
        _ => true,
    }
}

/// Whether a flag asks for the event, whatever the level.
pub fn is_asked_for(view: &View, event: &EventKind) -> bool {
    match event {
        EventKind::PhaseStarted { .. } => view.console_noisy_phases,
        EventKind::RevisionStarted { .. }
        | EventKind::ObjectChanged { .. }
        | EventKind::ObjectEvent { .. } => view.helm_logs() != HelmLogs::Off,
        _ => false,
    }
}

/// Time, type, node, attempt and message, with tabs between.
pub fn in_log(state: &State, event: &Event, level: LogLevel) -> Option<String> {
    if level < level_of(&event.kind) && !is_asked_for(&state.view, &event.kind) {
        return None;
    }
    let node = event.kind.node();
    let attempt = node.and_then(|id| state.node(id)).map_or(0, |node| node.attempt);
    let mut message = words::describe(&event.kind, state);
    if let EventKind::Warning { warning, .. } = &event.kind {
        message.extend(warning.hint.iter().map(|hint| format!(" ({})", crate::output::printable(hint))));
    }
    let kind = serde_json::to_value(&event.kind).ok()?;
    Some(format!(
        "{:.3}\t{}\t{}\t{attempt}\t{message}",
        event.at,
        kind["type"].as_str()?,
        node.map_or("-", |id| id.as_str())
    ))
}

/// A line of the log for a node that is taking its time.
pub fn reminder(node: &Node, now: Timestamp) -> String {
    let (id, attempt, waited) = (&node.id, node.attempt, words::time(node.elapsed(now)));
    format!("{now:.3}\tnode-waiting\t{id}\t{attempt}\tafter {waited}: {}", node.activity)
}

/// What is only of passing interest belongs to the live area, and leaves no line.
pub fn on_terminal(state: &State, event: &Event, level: LogLevel, width: usize) -> Option<String> {
    /// In a larger run, the nodes that did change would drown among those that did not.
    const MOST_NODES_WITH_UNCHANGED: usize = 30;
    let is_debug = level >= LogLevel::Debug;
    let mark = match &event.kind {
        EventKind::PhaseStarted { .. } if state.view.console_noisy_phases => styled("·").dim(),
        EventKind::RevisionStarted { .. }
        | EventKind::ObjectChanged { .. }
        | EventKind::ObjectEvent { .. }
            if state.view.helm_logs() == HelmLogs::All =>
        {
            styled("·").dim()
        }
        kind if level < level_of(kind) => return None,
        EventKind::Warning { node, warning, .. } => return Some(warning_report(node.as_ref(), warning)),
        EventKind::NodeSucceeded {
            outcome: Outcome::Unchanged { .. } | Outcome::Absent | Outcome::AlreadyDone { .. },
            ..
        } => (is_debug || state.nodes.len() <= MOST_NODES_WITH_UNCHANGED).then(|| styled("=").dim())?,
        EventKind::NodeSucceeded { .. } => styled("✓").green(),
        EventKind::NodeFailed { retry_in_ms: None, .. } => styled("✖").red(),
        EventKind::NodeFailed { .. } => styled("↻").yellow(),
        EventKind::NodeBlocked { .. } => {
            (state.nodes.len() <= MOST_NODES_WITH_UNCHANGED).then(|| styled("⏸").yellow())?
        }
        EventKind::RunStarted { .. }
        | EventKind::HookOutput { .. }
        | EventKind::RunResumed { .. }
        | EventKind::RunInterrupted { .. } => styled("·").dim(),
        EventKind::LockWaiting { .. } => styled("⧗").cyan(),
        EventKind::RunFinished { .. } => return None,
        _ => is_debug.then(|| styled("·").dim())?,
    };
    let message = words::describe(&event.kind, state);
    let line = match event.kind.node().and_then(|id| state.node(id)) {
        Some(node) => {
            let label = pad_str(&node.label, label_width(state, width), Alignment::Left, Some("…"));
            let time = node.ended.map(|ended| words::time(node.elapsed(ended))).unwrap_or_default();
            format!("{mark} {label} {}  {message}", styled(format!("{time:>6}")).dim())
        }
        None => format!("{mark} {message}"),
    };
    // A failure is told in full at the end; a run's clusters, a hook's output and a lock's holder are not told again.
    let is_whole = matches!(
        event.kind,
        EventKind::RunStarted { .. } | EventKind::HookOutput { .. } | EventKind::LockWaiting { .. }
    );
    Some(if is_whole || state.view.console_wide {
        line
    } else {
        truncate_str(&line, width, "…").into_owned()
    })
}

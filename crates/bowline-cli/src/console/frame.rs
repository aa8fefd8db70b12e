//! The live area: totals, and what each running node is waiting for. It never wraps or scrolls.

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use jiff::Timestamp;

use super::state::{Node, State, Status};
use super::words;
use crate::args::NodeFilter;
use crate::output::printable;
use crate::report::{styled, wrapped};

/// Leaves room above for the lines that stay.
const MAX_NODE_ROWS: usize = 20;
/// The cause of trouble comes after the names of the object, pod and container, and must not be cut off.
const ROWS_FOR_TROUBLE: usize = 3;

/// `size` is in columns and rows.
pub fn render(state: &State, now: Timestamp, (width, height): (usize, usize)) -> Vec<String> {
    let mut lines = vec![header(state, now)];
    lines.extend(state.hook.iter().map(|hook| format!("{} {hook}", styled("▶").blue())));

    let hooks = state.hook_lines.iter().skip(state.hook_lines.len().saturating_sub(height / 3));
    lines.extend(hooks.map(|line| styled(format!("  ↳ {line}")).dim().to_string()));

    // Trouble first, then the longest running, then those that only lack a place in a budget.
    let is_shown = |node: &&Node| {
        matches!(node.status, Status::Running | Status::Retrying)
            || (node.status == Status::Planned && !node.activity.is_empty())
    };
    let mut nodes: Vec<&Node> = state.nodes.iter().filter(is_shown).collect();
    if state.view.console_filter == Some(NodeFilter::Failed) {
        nodes.retain(|node| node.is_stalled);
    }
    nodes.sort_by_key(|node| (!node.is_stalled, node.began.is_none(), node.began, &node.id));
    let rows = height
        .saturating_sub(lines.len() + 3)
        .clamp(1, if state.view.detail_lines() > 0 { usize::MAX } else { MAX_NODE_ROWS });
    let (label_width, last_row) = (label_width(state, width), lines.len() + rows);
    for (index, node) in nodes.iter().enumerate() {
        if lines.len() >= last_row {
            lines.push(styled(format!("  and {} more", nodes.len() - index)).dim().to_string());
            break;
        }
        let room = last_row - lines.len();
        lines.extend(rows_of(node, now, label_width, width).into_iter().take(room));
        let room = last_row - lines.len();
        lines.extend(
            node.details.iter().take(room).map(|detail| styled(format!("    {detail}")).dim().to_string()),
        );
    }
    // The last column stays free, since some terminals wrap on reaching it.
    lines.iter().map(|line| truncate_str(line, width.saturating_sub(1), "…").into_owned()).collect()
}

pub fn label_width(state: &State, width: usize) -> usize {
    if state.view.console_wide { state.longest_label } else { state.longest_label.min(width / 3) }
}

fn header(state: &State, now: Timestamp) -> String {
    let totals = state.totals();
    let parts = [
        Some(styled(printable(&state.heading)).bold()),
        Some(styled(format!("{}/{} done", totals.succeeded, state.nodes.len())).green()),
        (totals.failed > 0).then(|| styled(format!("{} failed", totals.failed)).red()),
        (totals.blocked > 0).then(|| styled(format!("{} blocked", totals.blocked)).yellow()),
        Some(styled(format!("{}/{} running", totals.running, state.concurrency))),
        Some(styled(words::time(now.duration_since(state.began)))),
        state.is_interrupted.then(|| styled("stopping".to_owned()).yellow()),
    ];
    parts.into_iter().flatten().map(|part| part.to_string()).collect::<Vec<_>>().join(" • ")
}

fn rows_of(node: &Node, now: Timestamp, label_width: usize, width: usize) -> Vec<String> {
    let mark = match node.status {
        Status::Planned => styled("⧗").cyan(),
        Status::Retrying => styled("↻").yellow(),
        _ if node.is_stalled => styled("!").yellow().bold(),
        _ => styled("▶").blue(),
    };
    let time = node.began.map(|_| words::time(node.elapsed(now))).unwrap_or_default();
    let attempt = if node.attempt > 1 { format!("attempt {}: ", node.attempt) } else { String::new() };
    let label = pad_str(&node.label, label_width, Alignment::Left, Some("…"));
    let start = format!("{mark} {label} {}  ", styled(format!("{time:>6}")).dim());
    let indent = " ".repeat(measure_text_width(&start));
    let room = if node.is_stalled { width.saturating_sub(indent.len() + 1) } else { usize::MAX };
    let starts = std::iter::once(&start).chain(std::iter::repeat(&indent));
    let texts = wrapped(&format!("{attempt}{}", node.activity), room);
    starts.zip(texts).take(ROWS_FOR_TROUBLE).map(|(start, text)| format!("{start}{text}")).collect()
}

//! Asking before a `delete` or a prune that is large, a `delete` that loses data, and an interactive `apply`.

use std::io::IsTerminal;

use bowline::diff::Diff;
use bowline::event::Command;
use bowline::stack::{Cancel, PreparedRun};
use bowline::{Diagnostic, ErrorClass, ErrorCode};
use bowline_core::text;
use bowline_remote::protocol::Question;
use bowline_stack::Output;

use crate::args::GlobalArgs;
use crate::args::words::truth;
use crate::console::Screen;
use crate::{diff, output};

const NODES_NAMED: usize = 30;

/// `--yes` answers for the user, and so does `BOWLINE_YES=1` or `TORQUE_YES`, unless there is `--yes=false`.
pub fn is_answered(global: &GlobalArgs, has_flag: bool) -> Result<bool, Diagnostic> {
    if has_flag || global.switched_off.iter().any(|flag| flag == "yes") {
        return Ok(has_flag);
    }
    let set = ["BOWLINE_YES", "TORQUE_YES"]
        .into_iter()
        .find_map(|name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)));
    let Some((name, value)) = set else { return Ok(false) };
    truth(&value).ok_or_else(|| {
        Diagnostic::coded(
            ErrorCode::InvalidSetting,
            format!("{name} must be true or false, but is `{value}`"),
        )
    })
}

/// What to put to the user, or `None` if the run needs no confirmation.
pub fn question(run: &PreparedRun, threshold: usize, allows_losses: bool) -> Option<Question<Diff>> {
    let plan = run.plan();
    let (verb, nodes): (_, Vec<String>) = match run.command() {
        Command::Delete => ("deleting", plan.steps().iter().map(|step| step.id.to_string()).collect()),
        _ => ("pruning", run.pruned().iter().map(ToString::to_string).collect()),
    };
    let is_large = threshold > 0 && nodes.len() >= threshold;
    let summary = format!("{verb} {} of the stack `{}`", text::count(nodes.len(), "node"), plan.name());
    let mut lines: Vec<String> = run.losses().iter().map(ToString::to_string).collect();
    let loses_data = !lines.is_empty() && !allows_losses;
    if is_large {
        let more = nodes.len().saturating_sub(NODES_NAMED);
        let rest = if more > 0 { format!(", and {more} more") } else { String::new() };
        lines.insert(0, format!("the nodes: {}{rest}", nodes[..nodes.len() - more].join(", ")));
    }
    (is_large || loses_data).then_some(Question::Deletion { summary, lines })
}

/// Fails unless the user agrees.
pub async fn put(
    question: Question<Diff>,
    format: Output,
    screen: &Screen,
    cancel: &Cancel,
) -> Result<(), Diagnostic> {
    screen.clear();
    match question {
        Question::Deletion { summary, lines } => ask(&summary, lines, cancel).await,
        Question::Review(found) => review(&found, format, cancel).await,
    }
}

async fn ask(summary: &str, losses: Vec<String>, cancel: &Cancel) -> Result<(), Diagnostic> {
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        let error = Diagnostic::coded(
            ErrorCode::NotConfirmed,
            format!("{summary} needs confirmation, and there is no terminal to ask on"),
        );
        return Err(losses
            .into_iter()
            .fold(error, Diagnostic::with_note)
            .with_hint("pass --yes if that is intended"));
    }
    losses.iter().for_each(|loss| output::note(&format!("  {}", output::printable(loss))));
    output::note(&format!("Type `yes` to go on with {}:", output::printable(summary)));
    read_answer("deleted", &["yes"], cancel).await
}

/// Shows the diff and, if there is anything in it, fails unless the answer is `yes`. The answer may be piped in.
async fn review(found: &Diff, format: Output, cancel: &Cancel) -> Result<(), Diagnostic> {
    let text = diff::text(found, false);
    match format {
        // Standard output is for the events.
        Output::Json => output::note(&text),
        Output::Table => output::data(&text)?,
    }
    if !found.has_changes() {
        return Ok(());
    }
    output::note("Type `yes` to apply this:");
    read_answer("applied", &["yes"], cancel).await
}

/// `agreeing` are the answers that count.
pub async fn read_answer(verb: &str, agreeing: &[&str], cancel: &Cancel) -> Result<(), Diagnostic> {
    let answer = tokio::select! {
        answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()) => answer,
        () = cancel.cancelled() => {
            let error = Diagnostic::coded(ErrorCode::Interrupted, "the run was interrupted");
            return Err(error.with_class(ErrorClass::Interrupted));
        }
    };
    match answer {
        Ok(Some(Ok(answer))) if agreeing.contains(&answer.trim()) => Ok(()),
        _ => Err(Diagnostic::coded(
            ErrorCode::NotConfirmed,
            format!("nothing was {verb}, since the answer was not `yes`"),
        )),
    }
}

//! `bowline diff`, and `--dry-run` and `--diff` on `apply` and `delete`.

use bowline::unstable::diff::{DangerKind, Diff, DiffMode};
use bowline::unstable::{Diagnostic, NodeId, Output, Problems, Run, RunOptions, Settings};

use super::open_for_reading;
use super::sandbox::Reach;
use crate::args::{DiffArgs, DiffFormat, GlobalArgs};
use crate::console::Screen;
use crate::exit::{Exit, Failure};
use crate::{diff, output};

pub async fn diff(global: &GlobalArgs, args: DiffArgs) -> Result<Exit, Failure> {
    let mut open = args.source.open_options(global, args.select.flags());
    super::seal::choose(&args.sealed, &mut open).await?;
    let stack = open_for_reading(&open)?;
    let options = RunOptions {
        is_dry_run: true,
        lists_dangers: true,
        allow_destroy: args.allow_destroy,
        force_conflicts: args.force_conflicts,
        reapply: args.reapply,
        prune: args.prune,
        lists_removed: true,
        ..RunOptions::default()
    };
    let screen = Screen::open();
    let reach = super::run::handle_signals(stack.context().clone(), screen.clone())
        .and_then(|()| Reach::new(&stack, &args.cluster, screen.download_reporter()))
        .inspect_err(|_| screen.close())?;
    let mode = if args.dry_run { DiffMode::DryRun } else { DiffMode::Changes };
    let found =
        async { Ok::<_, Failure>(stack.prepare(reach.access(), options).await?.diff(mode).await?) }.await;
    screen.close();
    reach.close()?;
    let found = found?;
    print(&found, args.output.unwrap_or(format_of(stack.settings())), args.full)?;
    check(&found, args.dry_run)?;
    Ok(if args.detailed_exitcode && found.has_changes() { Exit::Changes } else { Exit::Done })
}

/// Prints what the run would do, and fails if it would be refused.
pub async fn dry_run(run: &Run, settings: &Settings) -> Result<Exit, Failure> {
    let found = run.diff(if settings.dry_run.value { DiffMode::DryRun } else { DiffMode::Changes }).await?;
    print(&found, format_of(settings), false)?;
    check(&found, true)?;
    output::note("This was a dry run: nothing was written, and no hook ran.");
    Ok(Exit::Done)
}

fn format_of(settings: &Settings) -> DiffFormat {
    if settings.output == Output::Json { DiffFormat::Json } else { DiffFormat::Text }
}

fn print(found: &Diff, format: DiffFormat, is_full: bool) -> Result<(), Diagnostic> {
    match format {
        DiffFormat::Text => output::data(&diff::text(found, is_full)),
        DiffFormat::Json => output::json(found),
        DiffFormat::Markdown => output::data(&diff::markdown(found, is_full)),
    }
}

/// Fails on the nodes that could not be compared and, for a dry run, on all that would fail the real one.
fn check(found: &Diff, is_dry_run: bool) -> Result<(), Problems> {
    let of_node = |node: &NodeId, error: &Diagnostic| error.clone().with_note(format!("for {node}"));
    let errors = found.all_nodes().filter_map(|node| Some(of_node(&node.id, node.error.as_ref()?)));
    let fatal = found.dangers().filter(|(_, danger)| {
        let is_final = danger.kind == DangerKind::Refusal && !danger.problem.class.is_retryable();
        is_dry_run && (danger.blocks || is_final)
    });
    let errors: Vec<_> = errors.chain(fatal.map(|(node, danger)| of_node(node, &danger.problem))).collect();
    if errors.is_empty() { Ok(()) } else { Err(Problems { errors, warnings: Vec::new() }) }
}

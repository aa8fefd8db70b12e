//! `bowline diff`, and `--dry-run` and `--diff` on `apply`, `delete` and `rollback`.

use bowline::diff::{DangerKind, Diff};
use bowline::stack::Stack;
use bowline::{Diagnostic, Error, NodeId};
use bowline_remote::protocol::Ending;
use bowline_stack::Output;

use super::order::{Action, Order};
use super::remote::{self, Submission};
use super::{in_clusters, open_for_reading, prepared};
use crate::args::{DiffArgs, DiffFormat, GlobalArgs, View};
use crate::exit::Exit;
use crate::{diff, output};

pub async fn diff(global: &GlobalArgs, args: DiffArgs) -> Result<Exit, Error> {
    let order = Order {
        action: if args.dry_run { Action::CheckedDiff } else { Action::Diff },
        allow_destroy: args.allow_destroy,
        force_conflicts: args.force_conflicts,
        adopt: args.adopt,
        reapply: args.reapply,
        prune: args.prune,
        ..Order::default()
    };
    let open = args.source.open_options(global, args.overrides.add_to(args.select.flags())?);
    let (found, format) = if let Some(agent) = remote::connect(&args.send.remote)? {
        let submission = Submission { order, open, sealed: args.sealed, key: args.send.key, run_id: None };
        match submission.send(global, &agent, View::default(), &|_| {}).await? {
            (Ending::Diff(found), format) => (found, format),
            (ending, format) => return prepared::conclude(ending, format),
        }
    } else {
        let (stack, settings) = open_for_reading(global, super::seal::choose(&args.sealed, open).await?)?;
        let compare = async |stack: Stack| order.compare(&stack).await;
        (in_clusters(stack, &args.cluster, compare).await?, settings.output)
    };
    print(&found, args.output.unwrap_or(format_of(format)), args.full)?;
    check(&found, args.dry_run)?;
    Ok(if args.detailed_exitcode && found.has_changes() { Exit::Findings } else { Exit::Done })
}

/// Prints what a run would do, and fails if it would be refused.
pub fn conclude_dry_run(found: &Diff, format: Output) -> Result<Exit, Error> {
    print(found, format_of(format), false)?;
    check(found, true)?;
    output::note("This was a dry run: nothing was written, and no hook ran.");
    Ok(Exit::Done)
}

fn format_of(format: Output) -> DiffFormat {
    if format == Output::Json { DiffFormat::Json } else { DiffFormat::Text }
}

pub(super) fn print(found: &Diff, format: DiffFormat, is_full: bool) -> Result<(), Diagnostic> {
    match format {
        DiffFormat::Text => output::data(&diff::text(found, is_full)),
        DiffFormat::Json => output::json(found),
        DiffFormat::Markdown => output::data(&diff::markdown(found, is_full)),
    }
}

/// Fails on the nodes that could not be compared and, for a dry run, on all that would fail the real one.
pub(super) fn check(found: &Diff, is_dry_run: bool) -> Result<(), Error> {
    let of_node = |node: &NodeId, error: &Diagnostic| error.clone().with_note(format!("for {node}"));
    let errors = found.all_nodes().filter_map(|node| Some(of_node(&node.id, node.error.as_ref()?)));
    let fatal = found.dangers().filter(|(_, danger)| {
        let is_final = danger.kind == DangerKind::Refusal && !danger.problem.class.is_retryable();
        is_dry_run && (danger.blocks || is_final)
    });
    let errors: Vec<_> = errors.chain(fatal.map(|(node, danger)| of_node(node, &danger.problem))).collect();
    if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
}

//! Sealing a whole stack with its selector, for a run that is to do just what it would do from the files.
//!
//! What a run may delete depends on the nodes that it does not select: on the objects that they declare, and on what they
//! need. A plan of the selected nodes alone would lack those, and has no diff here to be bound to.

use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_run::Options as RunOptions;
use bowline_seal::{Sealed, Selection};
use bowline_stack::{Changes, Node, Plan, Problems, Selector};

use super::gather;
use crate::engine::Stack;

impl Stack {
    pub async fn seal_for_agent(&self, prune: bool) -> Result<Sealed, Problems> {
        let (settings, whole) = (self.settings(), self.declared());
        let mut selector = settings.selector.clone().relative_to(&whole.stack().root);
        if selector.git_ranges().next().is_some() {
            if prune {
                let message = "an agent has no checkout, and cannot prune by a git range";
                return Err(Diagnostic::coded(ErrorCode::Usage, message)
                    .with_hint("prune in a run that has no --git-range")
                    .into());
            }
            let changed = self.plan().await?;
            // A selector with no name would select every node.
            if changed.nodes().is_empty() {
                return self.seal().await;
            }
            selector =
                Selector { allow_missing_deps: selector.allow_missing_deps, ..naming(changed.nodes()) };
        }
        // For the documents that values schemas refer to. The agent's own render says what is wrong.
        self.render(whole).await.ok();
        // So it does of a selector, which may name a node that is only in the cluster.
        let chosen = whole.preselect(&selector, &Changes::default()).ok();
        let mut readable = Vec::new();
        for node in whole.nodes() {
            if chosen.as_ref().is_some_and(|plan| plan.position(&node.id).is_some())
                || gather::is_readable(self, node).await
            {
                readable.push(node);
            }
        }
        let plan = whole.preselect(&naming(readable), &Changes::default())?;
        let (mut sealed, inputs) = self.masked(self.describe_rendered(&plan).await)?;
        let (infer_deps, infer_config_refs) = (settings.infer_deps, settings.infer_config_refs);
        sealed.selection = Some(Selection { selector, infer_deps, infer_config_refs, prune });
        let sealed = Sealed::new(sealed, inputs, None)?;
        match chosen {
            Some(chosen) => self.try_out(sealed, &chosen).await,
            None => Ok(sealed),
        }
    }
}

fn naming<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Selector {
    Selector { releases: nodes.into_iter().map(|node| node.id.to_string()).collect(), ..Selector::default() }
}

/// The nodes that the run starts from. None if the selector fits none of the files'.
pub(super) fn first_choice(whole: &Plan, selection: &Selection) -> Result<Plan, Problems> {
    whole.preselect(&selection.selector, &Changes::default()).or_else(|_| whole.placed([]))
}

/// Pruning is signed, so a flag can neither add it nor take it away.
pub(super) fn bound(
    selection: &Selection,
    command: Command,
    options: RunOptions,
) -> Result<RunOptions, Diagnostic> {
    if (options.prune || options.deletes_removed) && !selection.prune {
        return Err(Diagnostic::coded(ErrorCode::Usage, "the plan was sealed without --prune"));
    }
    let is_delete = command == Command::Delete;
    Ok(RunOptions {
        prune: selection.prune && !is_delete,
        deletes_removed: selection.prune && is_delete,
        ..options
    })
}

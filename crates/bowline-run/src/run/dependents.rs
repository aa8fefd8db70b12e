//! Refusing to delete a node that an installed node, which stays, needs.

use std::collections::HashMap;

use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_stack::{Node, Plan, Problems, Stack};

use super::declarations::Declarations;
use super::preflight::{Checks, Finding};
use super::prune::search::{departed, one_in_each_cluster};
use super::select::for_each;
use crate::context::faults::Faults;
use crate::kinds::{ReadRecords, history_of};
use crate::node::plan::Intent;

impl Checks<'_> {
    /// `inferred` is the whole stack, with the edges that its objects imply.
    pub(crate) async fn check_dependents(
        &self,
        stack: &Stack,
        inferred: &Plan,
        selected: &Plan,
        findings: &HashMap<NodeId, Finding>,
        unselected: &Declarations,
    ) -> Result<(), Problems> {
        if stack.settings.selector.allow_missing_deps {
            return Ok(());
        }
        let goes = |id: &NodeId| {
            selected.position(id).is_some() && findings.get(id).is_some_and(|it| it.is_installed)
        };
        let needed_by =
            |node: &Node| node.needs.iter().find(|need| need.is_required() && goes(&need.id)).cloned();
        let staying = inferred.nodes().iter().filter(|node| selected.position(&node.id).is_none());
        let dependents: Vec<&Node> = staying.filter(|node| needed_by(node).is_some()).collect();

        let mut faults = Faults::default();
        for (node, is_installed) in for_each(dependents, |node| self.is_installed(node)).await {
            if faults.keep(&node.id, is_installed) == Some(true)
                && let Some(need) = needed_by(node)
            {
                let note = format!("the reason for the need: {}", need.reasons().join(", "));
                faults.add(&need.id, still_needed(&need.id, &node.id).with_note(note));
            }
        }
        for node in selected.nodes() {
            let declared = unselected.beside(node);
            let mut leaving = findings.get(&node.id).into_iter().flat_map(|it| it.leaving.objects.keys());
            if let Some((object, other)) = leaving.find_map(|object| declared.get_key_value(object)) {
                let error = Diagnostic::coded(
                    ErrorCode::StillNeeded,
                    format!("deleting `{}` would take {object}, which `{other}` declares", node.id),
                );
                faults.add(&node.id, error.with_hint("an `apply --prune` of the whole stack moves it; or pass --allow-missing-deps to delete it all the same"));
            }
        }
        for neighbour in one_in_each_cluster(selected) {
            let connection = self.resolver.clusters.of(neighbour).await?;
            for gone in departed(&connection, &stack.plan, neighbour).await?.nodes {
                let mut needs =
                    selected.nodes().iter().filter(|node| goes(&node.id) && gone.labels.needs(&node.id));
                if let Some(need) = needs.next().filter(|_| gone.is_related) {
                    let note = "that node has left the stack's files";
                    faults.add(&need.id, still_needed(&need.id, &gone.node.id).with_note(note));
                }
            }
        }
        faults.check()
    }

    /// Whether the node is installed, and is this stack's or nobody's.
    async fn is_installed(&self, node: &Node) -> Result<bool, Diagnostic> {
        let cx = self.cx(node, Intent::Apply).await?;
        let labels = history_of(&cx, ReadRecords::Listed).await?.labels;
        Ok(labels.is_some_and(|labels| labels.other_owner(&cx.options.stack_labels).is_none()))
    }
}

pub(crate) fn still_needed(needed: &NodeId, dependent: &NodeId) -> Diagnostic {
    Diagnostic::coded(
        ErrorCode::StillNeeded,
        format!("`{needed}` cannot be deleted while `{dependent}` is installed and needs it"),
    )
    .with_hint(
        "once nothing needs it, run this again; or pass --allow-missing-deps to delete it all the same",
    )
}

//! Deleting by name a node that has left the files.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Node, Plan, Problems, Stack};

use super::search::{Departed, departed, one_in_each_cluster};
use crate::cluster::connect::Clusters;
use crate::cluster::labels::StackLabels;
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::kinds::{ReadRecords, history_of};
use crate::node::plan::Intent;
use crate::node::retained::retained_earlier;
use crate::run::options::NodeDefaults;

/// The stack with a stand-in for each such node that the selection names, and their labels. `None` if it names none.
pub(crate) async fn with_named(
    context: &Arc<Context>,
    clusters: &Clusters,
    stack: &Stack,
    defaults: &NodeDefaults,
) -> Result<Option<(Stack, HashMap<NodeId, StackLabels>)>, Problems> {
    let whole = &stack.plan;
    let selector = &stack.settings.selector;
    let is_unknown = |name: &&String| !whole.nodes().iter().any(|node| node.is_named(name));
    let names: Vec<&String> = selector.chain().flat_map(|it| &it.releases).filter(is_unknown).collect();
    if names.is_empty() || stack.sealed.is_some() {
        return Ok(None);
    }
    let mut nodes = Vec::new();
    let mut all_labels = HashMap::new();
    for neighbour in one_in_each_cluster(whole).into_iter().filter(|node| selector.covers_cluster_of(node)) {
        let connection = clusters.reach(&neighbour.cluster).await?;
        for Departed { mut node, labels, is_related } in departed(&connection, whole, neighbour).await?.nodes
        {
            // One that may belong to a copy of the stack has to be named with its namespace.
            if !names.iter().any(|name| node.is_named(name) && (is_related || name.contains('/'))) {
                continue;
            }
            node.tags =
                selector.chain().flat_map(|it| &it.tags).filter(|tag| labels.has_tag(tag)).cloned().collect();
            if all_labels.insert(node.id.clone(), labels).is_none() {
                nodes.push(node);
            }
        }
        for name in
            names.iter().filter(|name| !nodes.iter().any(|node| node.is_named(name))).collect::<Vec<_>>()
        {
            for node in possible_nodes(whole, neighbour, name) {
                let mut cx = NodeContext::new(context, &node, connection.clone(), node.delete.timeout);
                cx.options = defaults.of(whole, &node, Intent::Delete);
                if has_only_retained(&cx).await? {
                    all_labels.insert(node.id.clone(), cx.options.stack_labels.clone());
                    nodes.push(node.clone());
                }
            }
        }
    }
    let plan = whole.with_removed(nodes, |node, other| all_labels[&node.id].needs(&other.id))?;
    Ok(Some((Stack { plan, ..stack.clone() }, all_labels)))
}

/// A stand-in for each node of the neighbour's cluster that the name may have meant.
fn possible_nodes(whole: &Plan, neighbour: &Node, reference: &str) -> Vec<Node> {
    let mut parts = reference.rsplit('/');
    let name = parts.next().unwrap_or_default();
    let beside = whole.nodes().iter().filter(|node| node.cluster == neighbour.cluster);
    let namespaces: BTreeSet<&str> = match parts.next() {
        Some(namespace) => [namespace].into(),
        None => beside.map(|node| node.namespace.as_str()).collect(),
    };
    let nodes = namespaces.into_iter().map(|namespace| neighbour.removed_neighbour(namespace, name, false));
    nodes.filter(|node| node.is_named(reference)).collect()
}

/// Whether the node has no record any more, and claims or Secrets have outlived it.
async fn has_only_retained(cx: &NodeContext<'_>) -> Result<bool, Diagnostic> {
    Ok(!retained_earlier(cx).await?.is_empty() && history_of(cx, ReadRecords::Fresh).await?.labels.is_none())
}

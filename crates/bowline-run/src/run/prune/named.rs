//! Deleting by name a node that has left the files.

use std::collections::HashMap;

use bowline_core::NodeId;
use bowline_stack::{Problems, Stack};

use super::search::{Departed, departed, one_in_each_cluster};
use crate::cluster::connect::Clusters;
use crate::cluster::labels::StackLabels;

/// The stack with a stand-in for each such node that the selection names, and their labels. `None` if it names none.
pub(crate) async fn with_named(
    clusters: &Clusters,
    stack: &Stack,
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
    }
    let plan = whole.with_removed(nodes, |node, other| all_labels[&node.id].needs(&other.id))?;
    Ok(Some((Stack { plan, ..stack.clone() }, all_labels)))
}

//! The objects that the nodes outside a run declare. No `apply` deletes one of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bowline_core::{NodeId, ObjectRef};
use bowline_stack::{Node, Plan, Stack};

use super::render::NodeRenderer;
use crate::context::Context;
use crate::context::faults::Errors;
use crate::kinds::render::NodeRender;

type Renders<'n> = Vec<(&'n Node, Result<NodeRender, Errors>)>;

#[derive(Default)]
pub(crate) struct Declarations {
    /// By the name of the cluster.
    objects: HashMap<String, Arc<HashMap<ObjectRef, NodeId>>>,
    /// The nodes that do not render offline, and so may declare anything.
    pub unknown: Vec<NodeId>,
}

impl Declarations {
    pub(crate) fn of(renders: Renders<'_>) -> Self {
        let mut declarations = Self::default();
        for (node, render) in renders {
            let Ok(render) = render else {
                declarations.unknown.push(node.id.clone());
                continue;
            };
            let objects = Arc::make_mut(declarations.objects.entry(node.cluster.name.clone()).or_default());
            objects.extend(render.declares.into_iter().map(|object| (object, node.id.clone())));
        }
        declarations
    }

    /// Each object in the node's cluster, with the node that declares it.
    pub(crate) fn beside(&self, node: &Node) -> Arc<HashMap<ObjectRef, NodeId>> {
        self.objects.get(&node.cluster.name).cloned().unwrap_or_default()
    }
}

/// Renders offline the nodes of the selected clusters that are not selected.
pub(crate) async fn render_unselected<'n>(
    context: &Arc<Context>,
    stack: &'n Stack,
    selected: &Plan,
) -> Renders<'n> {
    let clusters: HashSet<&str> = selected.nodes().iter().map(|node| node.id.cluster()).collect();
    let is_unselected =
        |node: &&Node| clusters.contains(node.id.cluster()) && selected.position(&node.id).is_none();
    let nodes: Vec<&Node> = stack.plan.nodes().iter().filter(is_unselected).collect();
    let shows_names = stack.settings.selector.expands();
    NodeRenderer { context, clusters: None, reapply: false, shows_names }.render(nodes).await
}

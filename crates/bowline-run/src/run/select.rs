//! Narrowing a stack to the selected nodes, with the edges that their objects imply.
//!
//! Selection follows inferred edges, and inference needs rendered objects. So the nodes are chosen twice: first
//! by the declared edges, to learn what to render, and again once the edges are known.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Changes, Footprint, Node, Plan, Problems, Stack};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use crate::context::Context;
use crate::context::faults::merged;
use crate::node::render::NodeRenderer;
use crate::run::changes::changes;

/// Enough to keep the cores and the network busy, without holding every chart's objects at once.
const NODES_AT_ONCE: usize = 64;

pub(crate) type Footprints = HashMap<NodeId, Footprint>;

pub(crate) struct Selection<'a> {
    context: &'a Arc<Context>,
    stack: &'a Stack,
    changes: Changes,
    /// What the declared edges alone select.
    pub first: Plan,
}

impl<'a> Selection<'a> {
    pub(crate) async fn begin(context: &'a Arc<Context>, stack: &'a Stack) -> Result<Self, Problems> {
        if let Some(plan) = &stack.sealed {
            return Ok(Self { context, stack, first: plan.clone(), changes: Changes::default() });
        }
        let changes = changes(context, stack).await?;
        Ok(Self { context, stack, first: stack.plan.preselect(&stack.settings.selector, &changes)?, changes })
    }

    /// `footprints` are those of the first choice. The other nodes of its clusters are rendered here, offline.
    pub(crate) async fn finish(self, mut footprints: Footprints, command: Command) -> Result<Plan, Problems> {
        let (context, settings) = (self.context, &self.stack.settings);
        if self.stack.sealed.is_some() {
            return Ok(self.first);
        }
        if !settings.infer_deps {
            return self.select_from(&self.stack.plan);
        }
        let clusters: HashSet<&str> = self.first.nodes().iter().map(|node| node.id.cluster()).collect();
        let is_bystander =
            |node: &&Node| clusters.contains(node.id.cluster()) && self.first.position(&node.id).is_none();
        let renderer = NodeRenderer {
            context,
            clusters: None,
            reapply: false,
            shows_names: settings.selector.expands(),
        };
        for (node, render) in renderer.render(self.stack.plan.nodes().iter().filter(is_bystander)).await {
            match render {
                Ok(render) => drop(footprints.insert(node.id.clone(), render.footprint)),
                Err(errors) => context.events.warn(Some(&node.id), not_inferred(merged(errors))),
            }
        }
        let inferred = match command {
            Command::Delete => self.stack.plan.infer_for_delete(&footprints, settings.infer_config_refs),
            _ => self.stack.plan.infer(&footprints, settings.infer_config_refs)?,
        };
        self.select_from(&inferred)
    }

    fn select_from(&self, whole: &Plan) -> Result<Plan, Problems> {
        let plan = whole.select(&self.stack.settings.selector, &self.changes)?;
        plan.warnings().iter().for_each(|warning| self.context.events.warn(None, warning.clone()));
        Ok(plan)
    }
}

pub(crate) fn not_inferred(error: Diagnostic) -> Diagnostic {
    error.context("only its declared edges are known, since it does not render offline")
}

/// Does `work` for many nodes at once, and gives the results in the nodes' order.
///
/// The future is boxed, since the compiler cannot prove one `Send` that holds a caller's closures across an `await`.
pub(crate) fn for_each<'n: 'w, 'w, T: Send + 'w, Work: Future<Output = T> + Send + 'w>(
    nodes: impl IntoIterator<Item = &'n Node>,
    work: impl Fn(&'n Node) -> Work + Send + 'w,
) -> BoxFuture<'w, Vec<(&'n Node, T)>> {
    let numbered: Vec<(usize, &Node)> = nodes.into_iter().enumerate().collect();
    let started =
        stream::iter(numbered).map(move |(index, node)| work(node).map(move |result| (index, node, result)));
    let in_order = |mut done: Vec<(usize, &'n Node, T)>| {
        done.sort_by_key(|(index, ..)| *index);
        done.into_iter().map(|(_, node, result)| (node, result)).collect()
    };
    started.buffer_unordered(NODES_AT_ONCE).collect().map(in_order).boxed()
}

//! The nodes that a cluster still has and the stack's files no longer do: finding them, and pruning them.

pub(crate) mod flux;
pub(crate) mod guard;
pub(crate) mod search;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bowline_core::event::Outcome;
use bowline_core::{Diagnostic, NodeId, ObjectRef, text};
use bowline_kube::change::OnLoss;
use bowline_stack::{Footprint, Node, Plan, Problems, Stack};

use self::search::Recorded;
use super::Loss;
use super::select::for_each;
use crate::cluster::connect::Clusters;
use crate::cluster::labels::{StackLabels, stack_digest};
use crate::cluster::node_context::{DeletionPlan, NodeContext, owner_of};
use crate::context::Context;
use crate::context::faults::Faults;
use crate::kinds::chart::ChartNode;
use crate::kinds::inventory::InventoryNode;

/// The removed nodes that the selection covers.
pub(crate) struct Removed {
    /// With the edges that their records and objects tell of.
    pub plan: Plan,
    found: HashMap<NodeId, Found>,
}

struct Found {
    stack_labels: StackLabels,
    in_effect: DeletionPlan,
    /// For a Namespace or a CRD among its losses, a node that stays and needs it.
    users: HashMap<ObjectRef, NodeId>,
}

struct Finder<'a> {
    context: &'a Arc<Context>,
    clusters: &'a Clusters,
    stack: &'a Stack,
}

impl Removed {
    /// Call it once the selected nodes have announced their objects, so that none which moves counts as lost.
    pub(crate) async fn find(
        context: &Arc<Context>,
        clusters: &Clusters,
        stack: &Stack,
        selected: &Plan,
    ) -> Result<Option<Self>, Problems> {
        let finder = Finder { context, clusters, stack };
        let mut neighbours = BTreeMap::new();
        for node in selected.nodes() {
            neighbours.entry(&node.cluster).or_insert(node);
        }
        let (mut nodes, mut found) = (Vec::new(), HashMap::new());
        for (_, in_cluster) in for_each(neighbours.into_values(), |node| finder.beside(node)).await {
            for (node, what) in in_cluster? {
                // Two entries of the files may lead to one cluster.
                if found.insert(node.id.clone(), what).is_none() {
                    nodes.push(node);
                }
            }
        }
        if nodes.is_empty() {
            return Ok(None);
        }
        let needed = |node: &Node, other: &Node| {
            found[&node.id].stack_labels.needs(&NodeId::new(
                &other.cluster.name,
                &other.namespace,
                &other.name,
            ))
        };
        let footprint = |node: &Node| {
            let DeletionPlan { objects, probes, .. } = &found[&node.id].in_effect;
            (node.id.clone(), Footprint::new(&node.namespace, objects, probes))
        };
        let footprints = nodes.iter().map(footprint).collect();
        let plan = stack.plan.of_removed(nodes, needed)?.infer_for_delete(&footprints, true);
        Ok(Some(Self { plan, found }))
    }

    pub(crate) fn labels_of(&self, node: &Node) -> StackLabels {
        self.found.get(&node.id).map(|found| found.stack_labels.clone()).unwrap_or_default()
    }

    pub(crate) fn losses(&self) -> Vec<Loss> {
        let of_node = |node: &Node| {
            let losses = self.found[&node.id].in_effect.losses.iter().cloned();
            losses.map(|(object, what)| Loss { node: node.id.clone(), object, what }).collect::<Vec<_>>()
        };
        self.plan.nodes().iter().flat_map(of_node).collect()
    }
}

/// Deletes a removed node, unless its record has passed to another stack since it was found.
pub(crate) async fn prune(cx: &NodeContext<'_>) -> Result<Outcome, Diagnostic> {
    let stack_labels = labels_now(cx).await?;
    if stack_labels.is_none_or(|stack_labels| stack_labels.stack() != cx.options.stack_labels.stack()) {
        return Ok(Outcome::Absent);
    }
    let on_loss = cx.policy("", OnLoss::Refuse).on_loss;
    match cx.node.release() {
        Some(_) => ChartNode::new(cx).delete(true, on_loss).await,
        None => InventoryNode::new(cx).delete(on_loss).await,
    }
}

/// Those of the node's latest record, or `None` if it is not installed.
async fn labels_now(cx: &NodeContext<'_>) -> Result<Option<StackLabels>, Diagnostic> {
    if cx.node.release().is_none() {
        return InventoryNode::new(cx).stack_labels().await;
    }
    let history = ChartNode::new(cx).history(true).await?;
    Ok(history.in_effect().first().map(|latest| StackLabels::among(&latest.labels)))
}

impl Finder<'_> {
    /// The removed nodes in the cluster of `neighbour`.
    async fn beside(&self, neighbour: &Node) -> Result<Vec<(Node, Found)>, Problems> {
        let (whole, events) = (&self.stack.plan, &self.context.events);
        let Some(mark) = stack_digest(whole.stack(), &neighbour.cluster.name) else { return Ok(Vec::new()) };
        let connection = self.clusters.of(neighbour).await?;
        let own = whole.nodes().iter().filter(|node| node.cluster == neighbour.cluster);
        let namespaces = own.map(|node| node.namespace.as_str()).collect();
        let (recorded, warning) = search::marked(&connection, &mark, &namespaces).await?;
        warning.into_iter().for_each(|warning| events.warn(None, warning));

        let in_files = self.in_files(neighbour);
        let nodes: Vec<Node> =
            recorded.difference(&in_files).map(|gone| self.stand_in(neighbour, gone)).collect();
        if nodes.is_empty() {
            return Ok(Vec::new());
        }
        let cx = |node| NodeContext::new(self.context, node, connection.clone(), neighbour.delete.timeout);
        let helm_releases = flux::helm_releases(&cx(neighbour)).await?;
        let (mut faults, mut removed, mut unselected) = (Faults::default(), Vec::new(), 0);
        for (node, found) in for_each(&nodes, |node| examine(cx(node), &mark)).await {
            let Some(found) = faults.keep(&node.id, found).flatten() else { continue };
            if flux::manages(node, &found.in_effect.objects, &helm_releases) {
                let left =
                    format!("`{}` is no longer in the stack, and is left to Flux, which manages it", node.id);
                events.warn(None, Diagnostic::new(left));
            } else if self.stack.settings.selector.covers_removed(|tag| found.stack_labels.has_tag(tag)) {
                connection.cluster.transfers().announce(&owner_of(node), &[], true);
                let wave = found.stack_labels.wave();
                removed.push((Node { wave, effective_wave: wave, ..node.clone() }, found));
            } else {
                unselected += 1;
            }
        }
        if unselected > 0 {
            let left = format!("the selection leaves out {}", text::count(unselected, "removed node"));
            events.warn(
                None,
                Diagnostic::new(left).with_hint("select by --cluster and --tag alone to include them"),
            );
        }
        faults.check().map(|()| removed)
    }

    /// With those of any cluster that is the same one under another name.
    fn in_files(&self, neighbour: &Node) -> BTreeSet<Recorded> {
        let here = &neighbour.cluster;
        let is_here = |node: &&Node| {
            let is_alias =
                (&node.cluster.kubeconfig, &node.cluster.context) == (&here.kubeconfig, &here.context);
            node.cluster.name == here.name || (is_alias && !self.clusters.is_sandbox())
        };
        let recorded = |node: &Node| Recorded {
            namespace: node.namespace.clone(),
            name: node.name.clone(),
            is_release: node.release().is_some(),
        };
        self.stack.plan.nodes().iter().filter(is_here).map(recorded).collect()
    }

    fn stand_in(&self, neighbour: &Node, Recorded { namespace, name, is_release }: &Recorded) -> Node {
        let mut node = neighbour.removed_neighbour(namespace, name, *is_release);
        // A node that changed its kind is in the run twice.
        if self.stack.plan.position(&node.id).is_some() {
            node.id = NodeId::new(&neighbour.cluster.name, namespace, &format!("{name} (old)"));
        }
        node
    }
}

/// `None` if the node is no longer installed, or its latest record is another stack's.
async fn examine(cx: NodeContext<'_>, mark: &str) -> Result<Option<Found>, Diagnostic> {
    let Some(stack_labels) = labels_now(&cx).await?.filter(|stack_labels| stack_labels.stack() == Some(mark))
    else {
        return Ok(None);
    };
    Ok(Some(Found { stack_labels, in_effect: DeletionPlan::of(&cx).await?, users: HashMap::new() }))
}

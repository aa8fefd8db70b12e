//! The nodes that a cluster still has and the stack's files no longer do: finding them, and pruning them.

pub(crate) mod guard;
pub(crate) mod named;
pub(crate) mod search;

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode, NodeId, ObjectRef, text};
use bowline_stack::{Node, Plan, Problems, Stack};

use self::search::{Departed, Search, departed, one_in_each_cluster};
use super::Loss;
use super::declarations::{Declarations, render_unselected};
use super::preflight::Checks;
use super::select::for_each;
use crate::cluster::labels::StackLabels;
use crate::context::faults::Faults;
use crate::kinds::{self, ReadRecords, flux};
use crate::node::deletion::DeletionPlan;
use crate::node::outputs::OutputResolver;
use crate::node::plan::Intent;

/// The removed nodes that the selection covers.
pub(crate) struct Removed {
    /// With the edges that their records and objects tell of.
    pub plan: Plan,
    found: HashMap<NodeId, RemovedNode>,
}

struct RemovedNode {
    labels: StackLabels,
    /// It is shared, and stays for the others.
    has_other_users: bool,
    in_effect: DeletionPlan,
    /// For a Namespace or a CRD among its losses, a node that stays and needs it.
    users: HashMap<ObjectRef, NodeId>,
    /// Says so if a node of the files needs one of its objects.
    still_needed: Option<Diagnostic>,
}

impl Removed {
    /// Call it once the selected nodes have announced their objects, so that none which moves counts as lost.
    pub(crate) async fn find(
        checks: &Checks<'_>,
        stack: &Stack,
        selected: &Plan,
        unselected: &Declarations,
    ) -> Result<Option<Self>, Problems> {
        let finder = Finder { checks, stack, selected, unselected };
        let mut nodes = Vec::new();
        let mut found = HashMap::new();
        for (_, in_cluster) in for_each(one_in_each_cluster(selected), |node| finder.beside(node)).await {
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

        let needed = |node: &Node, other: &Node| found[&node.id].labels.needs(&former_id(other));
        let footprints =
            nodes.iter().map(|node| (node.id.clone(), found[&node.id].in_effect.footprint(node))).collect();
        let plan = stack.plan.of_removed(nodes, needed)?.infer_for_delete(&footprints, true);
        Ok(Some(Self { plan, found }))
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = (NodeId, StackLabels)> {
        self.found.iter().map(|(id, found)| (id.clone(), found.labels.clone()))
    }

    pub(crate) fn losses(&self) -> Vec<Loss> {
        let of_node = |node: &Node| {
            let losses = self.found[&node.id].in_effect.losses.iter().cloned();
            losses.map(|(object, what)| Loss { node: node.id.clone(), object, what }).collect::<Vec<_>>()
        };
        self.plan.nodes().iter().flat_map(of_node).collect()
    }
}

/// The id that a removed node had in the files.
fn former_id(node: &Node) -> NodeId {
    NodeId::new(&node.cluster.name, &node.namespace, &node.name)
}

struct Finder<'a> {
    checks: &'a Checks<'a>,
    stack: &'a Stack,
    selected: &'a Plan,
    unselected: &'a Declarations,
}

impl Finder<'_> {
    /// The removed nodes in the cluster of `neighbour` that the run may prune. Warns of the others.
    async fn beside(&self, neighbour: &Node) -> Result<Vec<(Node, RemovedNode)>, Problems> {
        let OutputResolver { context, clusters, whole, .. } = self.checks.resolver;
        let connection = clusters.of(neighbour).await?;
        let Search { nodes, warning } = departed(clusters, &connection, whole, neighbour).await?;
        warning.into_iter().for_each(|warning| context.events.warn(None, warning));
        let (covered, mut left) = self.covered(nodes);
        if covered.is_empty() {
            return Ok(Vec::new());
        }

        let names = covered.iter().map(|node| (node.namespace.clone(), node.name.clone())).collect();
        connection.removed_releases.get_or_init(|| connection.releases.of_others(&names));
        let declared = self.declared(neighbour).await?;
        let helm_releases = flux::helm_releases(&self.checks.cx(neighbour, Intent::Delete).await?).await?;
        let mut faults = Faults::default();
        let mut removed = Vec::new();
        for (node, found) in for_each(&covered, |node| self.examine(node)).await {
            let Some(found) = faults.keep(&node.id, found).flatten() else { continue };
            let shared =
                found.in_effect.leaving.objects.keys().find_map(|object| declared.get_key_value(object));
            if flux::manages(node, &found.in_effect.objects, &helm_releases) {
                self.leave(node, "is left to Flux, which manages it", None);
            } else if let Some((object, other)) = shared {
                let hint = "select that node too, so that the object moves to it";
                self.leave(
                    node,
                    &format!("is not pruned, since `{other}` declares its {object}"),
                    Some(hint),
                );
            } else {
                let wave = found.labels.wave();
                removed.push((Node { wave, effective_wave: wave, ..node.clone() }, found));
                continue;
            }
            left.push((node.id.clone(), found.labels));
        }
        // A node that stays keeps those that it needs, and they keep theirs.
        let shared = removed.iter().filter(|(_, found)| found.has_other_users);
        left.extend(shared.map(|(node, found)| (node.id.clone(), found.labels.clone())));
        while let Some((dependent, labels)) = left.pop() {
            let is_kept = |(node, found): &mut (Node, RemovedNode)| {
                !found.has_other_users && labels.needs(&former_id(node))
            };
            for (node, found) in removed.extract_if(.., is_kept) {
                self.leave(&node, &format!("is not pruned, since `{dependent}` stays and needs it"), None);
                left.push((node.id, found.labels));
            }
        }
        // A shared node may stay, and then keeps its objects.
        for (node, _) in removed.iter().filter(|(node, _)| !node.shared) {
            connection.cluster.transfers().announce(&kinds::of(node).owner(), &[], true);
        }
        faults.check().map(|()| removed)
    }

    /// Parts the nodes that are this stack's into those that the selection covers, and the rest.
    fn covered(&self, nodes: Vec<Departed>) -> (Vec<Node>, Vec<(NodeId, StackLabels)>) {
        let events = &self.checks.resolver.context.events;
        let (related, of_copies): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|gone| gone.is_related);
        if let Some(Departed { node, .. }) = of_copies.first() {
            let warning = Diagnostic::coded(
                ErrorCode::PruneIncomplete,
                format!(
                    "{} of a stack with this name and no namespace in common with this one, such as `{}`, will not be pruned",
                    text::count(of_copies.len(), "node"),
                    node.id
                ),
            );
            let hint = "give each copy of a stack its own `name`; `bowline delete --release NAMESPACE/NAME` removes a node that was this one's";
            events.warn(None, warning.with_hint(hint));
        }
        let selector = &self.stack.settings.selector;
        let (covered, left): (Vec<_>, Vec<_>) = related
            .into_iter()
            .partition(|gone| selector.covers_removed(&gone.node, |tag| gone.labels.has_tag(tag)));
        if !left.is_empty() {
            let warning = Diagnostic::coded(
                ErrorCode::PruneIncomplete,
                format!("the selection leaves out {}", text::count(left.len(), "removed node")),
            );
            events.warn(None, warning.with_hint("they are pruned by a run with no selection, or with a --cluster, --tag or -l that they fit"));
        }
        (
            covered.into_iter().map(|gone| gone.node).collect(),
            left.into_iter().map(|gone| (gone.node.id, gone.labels)).collect(),
        )
    }

    /// What the unselected nodes beside `neighbour` declare.
    async fn declared(&self, neighbour: &Node) -> Result<Arc<HashMap<ObjectRef, NodeId>>, Diagnostic> {
        // A bundle lacks their files. It prunes only what it did while it was sealed, when they were at hand.
        if self.stack.sealed.is_some() {
            let renders = render_unselected(self.checks.resolver.context, self.stack, self.selected).await;
            return Ok(Declarations::of(renders).beside(neighbour));
        }
        let mut unknown = self.unselected.unknown.iter().filter(|id| id.cluster() == neighbour.cluster.name);
        match unknown.next().filter(|_| self.checks.options.prune) {
            Some(id) => Err(Diagnostic::coded(
                ErrorCode::PruneRefused,
                format!("--prune cannot tell which objects `{id}` declares"),
            )
            .with_cause("it is not selected, and does not render offline")
            .with_hint("select it too, or leave out --prune")),
            None => Ok(self.unselected.beside(neighbour)),
        }
    }

    /// `None` if the node is no longer installed, or its latest record is another stack's.
    async fn examine(&self, node: &Node) -> Result<Option<RemovedNode>, Diagnostic> {
        let cx = self.checks.cx(node, Intent::Delete).await?;
        let in_effect = DeletionPlan::of(&cx, ReadRecords::Listed).await?;
        let labels = in_effect.labels.clone().filter(|labels| labels.is_held_by(&cx.options.stack_labels));
        Ok(labels.map(|labels| RemovedNode {
            has_other_users: !labels.other_users(&cx.options.stack_labels).is_empty(),
            labels,
            in_effect,
            users: HashMap::new(),
            still_needed: None,
        }))
    }

    fn leave(&self, node: &Node, why: &str, hint: Option<&str>) {
        let warning = Diagnostic::coded(
            ErrorCode::PruneIncomplete,
            format!("`{}` is no longer in the stack, and {why}", node.id),
        );
        self.checks.resolver.context.events.warn(None, hint.into_iter().fold(warning, Diagnostic::with_hint));
    }
}

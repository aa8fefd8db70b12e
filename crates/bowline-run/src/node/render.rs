//! What a node comes to, as far as can be told before anything is written.

use std::sync::Arc;

use bowline_compose::SchemaSet;
use bowline_core::{Diagnostic, Digest, ObjectRef};
use bowline_kube::Catalog;
use bowline_kube::object::{Kinds, is_crd};
use bowline_stack::{CrdPolicy, Footprint, Manifests, Node, NodeKind, Strategy};
use serde_json::Value;

use crate::cluster::connect::Clusters;
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::context::faults::Errors;
use crate::context::items::{self, Item};
use crate::kinds::chart::ChartNode;
use crate::kinds::chart::inputs::Inputs;
use crate::kinds::chart::reconcile::ReleaseRender;
use crate::kinds::{composition, manifests};
use crate::run::conflicts::{claimed, shared_claims};
use crate::run::select::for_each;
use crate::store::helm::ReleaseHistory;

pub(crate) struct NodeRender {
    pub footprint: Footprint,
    /// A fault that is no error if something goes before the node, since that may put it right.
    pub doubt: Option<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The objects that it would own. Empty offline.
    pub claims: Vec<ObjectRef>,
    /// Whether it is sure to want no other object.
    pub claims_are_all: bool,
    /// Those that it needs and takes from nobody: a chart's `crds/`, and the objects of `skipIfExists`.
    pub relies_on: Vec<ObjectRef>,
    /// Those that other nodes may have too, provided that they agree on the content.
    pub shared: Vec<(ObjectRef, Digest)>,
    /// Whether it may render differently once the nodes before it have run.
    pub is_tentative: bool,
    /// For a release that reads no outputs, and was drafted against its cluster.
    pub rendering: Option<Box<ReleaseRender>>,
    crds: Vec<Value>,
}

pub(crate) struct NodeRenderer<'a> {
    pub context: &'a Arc<Context>,
    /// `None` to work offline.
    pub clusters: Option<&'a Clusters>,
    pub reapply: bool,
    /// Whether the names of the objects may be printed, so that it matters which of them depend on a secret.
    pub shows_names: bool,
}

impl NodeRenderer<'_> {
    /// Compositions come last, so that they are checked against the CRDs that the others bring.
    pub(crate) async fn render<'n>(
        &self,
        nodes: impl IntoIterator<Item = &'n Node>,
    ) -> Vec<(&'n Node, Result<NodeRender, Errors>)> {
        let (compositions, others): (Vec<&Node>, Vec<&Node>) =
            nodes.into_iter().partition(|node| matches!(node.kind, NodeKind::Composition(_)));
        let (keeps_crds, mut stack_crds) = (!compositions.is_empty(), SchemaSet::new());
        let mut renders = for_each(others, |node| self.render_one(node, &stack_crds, keeps_crds)).await;
        for render in renders.iter_mut().filter_map(|(_, render)| render.as_mut().ok()) {
            render.crds.drain(..).for_each(|crd| stack_crds.add_crd(&crd));
        }
        renders.extend(for_each(compositions, |node| self.render_one(node, &stack_crds, false)).await);
        renders
    }

    async fn render_one(
        &self,
        node: &Node,
        stack_crds: &SchemaSet,
        keeps_crds: bool,
    ) -> Result<NodeRender, Errors> {
        self.context.library.check_references(self.context, node).await?;
        match &node.kind {
            NodeKind::Release(_) => self.release(node, keeps_crds).await,
            NodeKind::Manifests(manifests) => self.manifests(node, manifests, keeps_crds).await,
            NodeKind::Composition(_) => {
                let cx = self.cx(node).await?;
                let static_render =
                    composition::static_render(self.context, node, stack_crds, cx.as_ref()).await?;
                let catalog = cx.map(|cx| cx.cluster.catalog());
                let footprint = Footprint::new(
                    &node.namespace,
                    static_render
                        .objects
                        .iter()
                        .map(|planned| &planned.rendered.object)
                        .chain(items::bodies(&static_render.for_kro)),
                    [""; 0],
                );
                let certain = static_render.objects.iter().filter(|planned| planned.is_certain);
                Ok(NodeRender {
                    footprint,
                    claims: claims_of(
                        node,
                        catalog.as_deref(),
                        certain.map(|planned| &planned.rendered.object),
                    ),
                    claims_are_all: static_render.objects.iter().all(|planned| planned.is_certain),
                    relies_on: Vec::new(),
                    is_tentative: false,
                    doubt: static_render.doubt.clone().or(unserved(
                        catalog.as_deref(),
                        &static_render.first_objects(),
                        &[],
                    )?),
                    shared: shared_claims(
                        static_render.for_kro.split_last().map_or(&[], |(_, definitions)| definitions),
                    ),
                    warnings: static_render.warnings,
                    rendering: None,
                    crds: Vec::new(),
                })
            }
        }
    }

    async fn release(&self, node: &Node, keeps_crds: bool) -> Result<NodeRender, Errors> {
        // Files first: a missing chart should not wait for a cluster to answer, or a sandbox to start.
        let inputs = Inputs::load(self.context, node, None).await?;
        let cx = self.cx(node).await?;
        let history = match &cx {
            Some(cx) => ChartNode::new(cx).history(false).await?,
            None => ReleaseHistory::default(),
        };
        let cluster = cx.map(|cx| cx.cluster);
        let catalog = cluster.as_ref().map(bowline_kube::Cluster::catalog);
        let rendering = ReleaseRender::new(self.context, inputs, cluster, history, self.reapply).await?;
        let is_deferred = !node.references.is_empty();
        // In a run, a release that reads outputs is rendered again when it starts.
        if self.shows_names
            && rendering.fresh().is_some()
            && !(rendering.inputs.is_partial && catalog.is_some())
        {
            rendering.secret_fields().await?;
        }
        let doubt = match &rendering.desired {
            Err(error) if is_deferred || rendering.answers.may_improve() => Some(error.clone()),
            Err(error) => return Err(error.clone().into()),
            Ok(desired) => unserved(catalog.as_deref(), &desired.content.objects, &rendering.crds)?,
        };
        let crds = crds_among(rendering.objects().filter(|_| keeps_crds));
        let manifest = rendering.desired.iter().flat_map(|desired| items::bodies(&desired.content.objects));
        Ok(NodeRender {
            footprint: rendering.footprint(),
            claims: claims_of(node, catalog.as_deref(), manifest),
            claims_are_all: rendering.desired.is_ok(),
            relies_on: claims_of(
                node,
                catalog.as_deref().filter(|_| node.apply.crds != CrdPolicy::Skip),
                items::bodies(&rendering.crds),
            ),
            shared: Vec::new(),
            is_tentative: is_deferred || rendering.answers.may_improve(),
            doubt,
            warnings: Vec::new(),
            crds,
            rendering: (catalog.is_some() && !is_deferred).then(|| Box::new(rendering)),
        })
    }

    async fn manifests(
        &self,
        node: &Node,
        manifests: &Manifests,
        keeps_crds: bool,
    ) -> Result<NodeRender, Errors> {
        let objects = manifests::load(self.context, manifests, &node.namespace).await?;
        let catalog = self.cx(node).await?.map(|cx| cx.cluster.catalog());
        let (all, owns_all) = (
            claims_of(node, catalog.as_deref(), items::bodies(&objects)),
            manifests.strategy != Strategy::SkipIfExists,
        );
        let (claims, relies_on) = if owns_all { (all, Vec::new()) } else { (Vec::new(), all) };
        Ok(NodeRender {
            footprint: Footprint::new(&node.namespace, items::bodies(&objects), [""; 0]),
            claims,
            claims_are_all: owns_all,
            relies_on,
            shared: Vec::new(),
            is_tentative: false,
            doubt: unserved(catalog.as_deref(), &objects, &[])?,
            warnings: Vec::new(),
            rendering: None,
            crds: crds_among(items::bodies(&objects).filter(|_| keeps_crds)),
        })
    }

    async fn cx<'s>(&'s self, node: &'s Node) -> Result<Option<NodeContext<'s>>, Diagnostic> {
        let Some(clusters) = self.clusters else { return Ok(None) };
        Ok(Some(NodeContext::new(self.context, node, clusters.of(node).await?, node.apply.timeout)))
    }
}

fn claims_of<'v>(
    node: &Node,
    catalog: Option<&Catalog>,
    objects: impl Iterator<Item = &'v Value> + Clone,
) -> Vec<ObjectRef> {
    catalog.map(|catalog| claimed(catalog, objects, &node.namespace)).unwrap_or_default()
}

fn crds_among<'v>(objects: impl Iterator<Item = &'v Value>) -> Vec<Value> {
    objects.filter(|object| is_crd(object)).cloned().collect()
}

/// The first object whose kind the cluster does not serve. One that no cluster could take is an error.
fn unserved(
    catalog: Option<&Catalog>,
    objects: &[Item],
    crds: &[Item],
) -> Result<Option<Diagnostic>, Diagnostic> {
    let none = Catalog::default();
    let kinds = Kinds::new(catalog.unwrap_or(&none), items::bodies(crds).chain(items::bodies(objects)));
    let mut first = None;
    for item in objects {
        match kinds.resource_of(&item.body) {
            Err(error) if !error.awaits_api() => return Err(item.blame(error)),
            Err(error) if catalog.is_some() && first.is_none() => first = Some(item.blame(error)),
            _ => {}
        }
    }
    Ok(first)
}

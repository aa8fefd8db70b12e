//! What a node comes to, as far as can be told before anything is written.

use std::sync::Arc;

use bowline_compose::SchemaSet;
use bowline_core::{Diagnostic, Digest, ObjectRef};
use bowline_kube::Catalog;
use bowline_kube::object::{Kinds, is_crd};
use bowline_stack::{CrdPolicy, Footprint, Manifests, Node, NodeKind, Strategy};
use serde_json::Value;

use crate::claims::{claimed, shared_claims};
use crate::connect::Clusters;
use crate::context::Context;
use crate::faults::Errors;
use crate::items::{self, Item};
use crate::release::Release;
use crate::release::draft::Draft;
use crate::release::inputs::Inputs;
use crate::release::store::History;
use crate::select::for_each;
use crate::session::Session;
use crate::{composition, manifests};

pub(crate) struct Outline {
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
    pub draft: Option<Box<Draft>>,
    crds: Vec<Value>,
}

pub(crate) struct Outliner<'a> {
    pub context: &'a Arc<Context>,
    /// `None` to work offline.
    pub clusters: Option<&'a Clusters>,
    pub reapply: bool,
}

impl Outliner<'_> {
    /// Compositions come last, so that they are checked against the CRDs that the others bring.
    pub(crate) async fn outline<'n>(
        &self,
        nodes: impl IntoIterator<Item = &'n Node>,
    ) -> Vec<(&'n Node, Result<Outline, Errors>)> {
        let (compositions, others): (Vec<&Node>, Vec<&Node>) =
            nodes.into_iter().partition(|node| matches!(node.kind, NodeKind::Composition(_)));
        let (keeps_crds, mut stack_crds) = (!compositions.is_empty(), SchemaSet::new());
        let mut outlines = for_each(others, |node| self.outline_one(node, &stack_crds, keeps_crds)).await;
        for outline in outlines.iter_mut().filter_map(|(_, outline)| outline.as_mut().ok()) {
            outline.crds.drain(..).for_each(|crd| stack_crds.add_crd(&crd));
        }
        outlines.extend(for_each(compositions, |node| self.outline_one(node, &stack_crds, false)).await);
        outlines
    }

    async fn outline_one(
        &self,
        node: &Node,
        stack_crds: &SchemaSet,
        keeps_crds: bool,
    ) -> Result<Outline, Errors> {
        self.context.library.check_references(self.context, node).await?;
        match &node.kind {
            NodeKind::Release(_) => self.release(node, keeps_crds).await,
            NodeKind::Manifests(manifests) => self.manifests(node, manifests, keeps_crds).await,
            NodeKind::Composition(_) => {
                let session = self.session(node).await?;
                let sketch = composition::sketch(self.context, node, stack_crds, session.as_ref()).await?;
                let catalog = session.map(|session| session.cluster.catalog());
                let footprint = Footprint::new(
                    &node.namespace,
                    sketch
                        .objects
                        .iter()
                        .map(|planned| &planned.rendered.object)
                        .chain(items::bodies(&sketch.for_kro)),
                    [""; 0],
                );
                let certain = sketch.objects.iter().filter(|planned| planned.is_certain);
                Ok(Outline {
                    footprint,
                    claims: claims_of(
                        node,
                        catalog.as_deref(),
                        certain.map(|planned| &planned.rendered.object),
                    ),
                    claims_are_all: sketch.objects.iter().all(|planned| planned.is_certain),
                    relies_on: Vec::new(),
                    is_tentative: false,
                    doubt: sketch.doubt.clone().or(unserved(
                        catalog.as_deref(),
                        &sketch.first_objects(),
                        &[],
                    )?),
                    shared: shared_claims(
                        sketch.for_kro.split_last().map_or(&[], |(_, definitions)| definitions),
                    ),
                    warnings: sketch.warnings,
                    draft: None,
                    crds: Vec::new(),
                })
            }
        }
    }

    async fn release(&self, node: &Node, keeps_crds: bool) -> Result<Outline, Errors> {
        // Files first: a missing chart should not wait for a cluster to answer, or a sandbox to start.
        let inputs = Inputs::load(self.context, node, None).await?;
        let session = self.session(node).await?;
        let history = match &session {
            Some(session) => Release::new(session).history(false).await?,
            None => History::default(),
        };
        let cluster = session.map(|session| session.cluster);
        let catalog = cluster.as_ref().map(bowline_kube::Cluster::catalog);
        let draft = Draft::new(self.context, inputs, cluster, history, self.reapply).await?;
        let is_deferred = !node.references.is_empty();
        let doubt = match &draft.desired {
            Err(error) if is_deferred || draft.answers.may_improve() => Some(error.clone()),
            Err(error) => return Err(error.clone().into()),
            Ok(desired) => unserved(catalog.as_deref(), &desired.content.objects, &draft.crds)?,
        };
        let crds = crds_among(draft.objects().filter(|_| keeps_crds));
        let manifest = draft.desired.iter().flat_map(|desired| items::bodies(&desired.content.objects));
        Ok(Outline {
            footprint: draft.footprint(),
            claims: claims_of(node, catalog.as_deref(), manifest),
            claims_are_all: draft.desired.is_ok(),
            relies_on: claims_of(
                node,
                catalog.as_deref().filter(|_| node.apply.crds != CrdPolicy::Skip),
                items::bodies(&draft.crds),
            ),
            shared: Vec::new(),
            is_tentative: is_deferred || draft.answers.may_improve(),
            doubt,
            warnings: Vec::new(),
            crds,
            draft: (catalog.is_some() && !is_deferred).then(|| Box::new(draft)),
        })
    }

    async fn manifests(
        &self,
        node: &Node,
        manifests: &Manifests,
        keeps_crds: bool,
    ) -> Result<Outline, Errors> {
        let objects = manifests::load(self.context, manifests, &node.namespace).await?;
        let catalog = self.session(node).await?.map(|session| session.cluster.catalog());
        let (all, owns_all) = (
            claims_of(node, catalog.as_deref(), items::bodies(&objects)),
            manifests.strategy != Strategy::SkipIfExists,
        );
        let (claims, relies_on) = if owns_all { (all, Vec::new()) } else { (Vec::new(), all) };
        Ok(Outline {
            footprint: Footprint::new(&node.namespace, items::bodies(&objects), [""; 0]),
            claims,
            claims_are_all: owns_all,
            relies_on,
            shared: Vec::new(),
            is_tentative: false,
            doubt: unserved(catalog.as_deref(), &objects, &[])?,
            warnings: Vec::new(),
            draft: None,
            crds: crds_among(items::bodies(&objects).filter(|_| keeps_crds)),
        })
    }

    async fn session<'s>(&'s self, node: &'s Node) -> Result<Option<Session<'s>>, Diagnostic> {
        let Some(clusters) = self.clusters else { return Ok(None) };
        Ok(Some(Session::new(self.context, node, clusters.of(node).await?, node.apply.timeout)))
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

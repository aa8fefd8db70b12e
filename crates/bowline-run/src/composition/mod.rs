//! The executor for compositions. Direct mode needs no controller and no custom resource.

mod files;
mod instance;
mod kro;
mod library;
mod outline;
mod recipe;
mod rehearse;
mod resource;
mod schemas;

use std::sync::Arc;

use bowline_compose::{Graph, Instance, Rendered, compile_all};
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::Readiness;
use bowline_kube::object::Kinds;
use jiff::Timestamp;
use serde_json::{Map, Value};

pub use self::files::validate_definitions;
use self::instance::{Finished, Pass};
pub(crate) use self::kro::{Delegation, retire};
pub use self::library::Library;
pub(crate) use self::outline::sketch;
pub(crate) use self::recipe::recipe;
pub(crate) use self::rehearse::rehearse_unfed;
pub(crate) use self::schemas::SchemaCache;
use crate::faults::merged;
use crate::inventory::Realised;
use crate::inventory::ledger::{Ledger, Ranked};
use crate::inventory::model::{Inventory, Rank, uid_from};
use crate::inventory::payload::Recipe;
use crate::outputs::Outputs;
use crate::session::Session;

/// A node's definition and those that it uses, compiled. The node's own comes first.
pub(crate) struct Graphs(Vec<Arc<Graph>>);

impl Graphs {
    fn root(&self) -> &Arc<Graph> {
        &self.0[0]
    }

    /// The graph of a resource that is an instance of another definition.
    fn nested(&self, graph: &Graph, resource: usize) -> Option<&Arc<Graph>> {
        let resource = &graph.definition().resources()[resource];
        let defines = |other: &&Arc<Graph>| {
            (other.definition().api_version(), other.definition().kind())
                == (resource.api_version(), resource.kind())
        };
        self.0.iter().find(defines).filter(|_| !resource.role().is_external())
    }
}

pub(crate) struct Composition {
    graphs: Graphs,
    instance: Instance,
    /// Whether the inventory lists an instance from kro mode.
    was_delegated: bool,
}

impl Composition {
    pub(crate) async fn new(
        session: &Session<'_>,
        recipe: &Recipe,
        inventory: &Inventory,
        revision: u32,
    ) -> Result<Self, Diagnostic> {
        let definitions = recipe.parse(&session.context.limits)?;
        let schemas = schemas::of_cluster(session, &definitions).await?;
        let graphs =
            session.context.compute(move || compile_all(&definitions, &schemas).map_err(merged)).await?;
        let metadata = Map::from_iter([
            ("uid".to_owned(), inventory.uid.as_str().into()),
            ("creationTimestamp".to_owned(), inventory.created.to_string().into()),
            ("generation".to_owned(), revision.into()),
        ]);
        let instance = Instance { metadata, ..recipe.instance(session.node) };
        instance
            .secret
            .iter()
            .filter_map(|path| path.find(&instance.spec))
            .for_each(|value| session.context.events.conceal_all(value));
        let composition = Self { graphs: Graphs(graphs), instance, was_delegated: false };
        Ok(Self { was_delegated: inventory.objects.contains_key(&composition.reference()), ..composition })
    }

    /// The objects that are sure to be applied and are named already, and whether there can be no others.
    pub(crate) async fn foresee(&self, session: &Session<'_>) -> Result<(Vec<Ranked>, bool), Diagnostic> {
        if self.was_delegated {
            self.refuse_taking_back(session).await?;
        }
        let sketch =
            outline::preview_all(&self.graphs, &self.instance, session.context.limits).map_err(merged)?;
        let (catalog, namespace) = (session.cluster.catalog(), &session.node.namespace);
        let kinds = Kinds::new(&catalog, sketch.objects.iter().map(|planned| &planned.rendered.object));
        let certain = sketch.objects.iter().filter(|planned| planned.is_certain);
        // An earlier resource may be what brings a kind, so one that is unknown now is no error yet.
        let ranked: Vec<Ranked> = certain
            .filter_map(|planned| {
                Some(Ranked {
                    object: kinds.resolve(planned.rendered.object.clone(), namespace).ok()?,
                    rank: planned.rank.clone(),
                })
            })
            .collect();
        let are_all = ranked.len() == sketch.objects.len();
        Ok((ranked, are_all))
    }

    /// Applies each object as soon as what it refers to is ready. With no `ledger` it only reads them.
    pub(crate) async fn realise(
        &self,
        session: &Session<'_>,
        ledger: Option<&Ledger<'_>>,
        since: Timestamp,
    ) -> Result<Realised, Diagnostic> {
        let done = self.pass(session, ledger, since).await?;
        Ok(Realised { status: Some(done.outputs()), objects: done.objects })
    }

    /// The status, and how each object that exists stands. It only reads.
    pub(crate) async fn inspect(
        &self,
        session: &Session<'_>,
        since: Timestamp,
    ) -> Result<(Outputs, Vec<(ObjectRef, Readiness)>), Diagnostic> {
        self.pass(session, None, since).await.map(|done| (done.outputs(), done.verdicts))
    }

    async fn pass(
        &self,
        session: &Session<'_>,
        ledger: Option<&Ledger<'_>>,
        since: Timestamp,
    ) -> Result<Finished, Diagnostic> {
        let foreseen = if ledger.is_some() { self.foresee(session).await?.0 } else { Vec::new() };
        let foreseen: Vec<_> = foreseen.into_iter().map(|ranked| ranked.object).collect();
        let since = since.strftime("%FT%TZ").to_string();
        let pass = Pass { session, graphs: &self.graphs, ledger, trial: None, foreseen: &foreseen, since };
        pass.run(self.graphs.root(), self.instance.clone(), Rank::new()).await
    }
}

/// The instance that an object of another definition's kind stands for.
fn nested_instance(
    graph: &Graph,
    rendered: &Rendered,
    parent: &Instance,
) -> Result<Instance, Vec<Diagnostic>> {
    let mut instance = Instance::nested(rendered);
    let refused = |violation: bowline_compose::Violation| {
        violation.error.context(format!("the spec of {} is not valid", rendered.reference))
    };
    let admitted = graph.definition().spec().admit(&instance.spec, None, &instance.unknown);
    instance.spec = admitted.map_err(|violations| violations.into_iter().map(refused).collect::<Vec<_>>())?;
    for (key, value) in &parent.metadata {
        match (key.as_str(), value) {
            ("uid", Value::String(uid)) => instance
                .metadata
                .insert(key.clone(), uid_from(format!("{uid}/{}", rendered.reference).as_bytes()).into()),
            ("creationTimestamp" | "generation", _) => instance.metadata.insert(key.clone(), value.clone()),
            _ => None,
        };
    }
    Ok(instance)
}

/// A resource's objects are deleted before those of the resources that it refers to.
fn ranks_within(graph: &Graph, outer: &Rank) -> Vec<Rank> {
    graph.dag().depths().into_iter().map(|depth| outer.iter().copied().chain([depth]).collect()).collect()
}

//! The executor for compositions in kro mode. The node's objects are its definitions and one instance, and kro's
//! controller makes the rest.

pub(super) mod checks;
mod documents;
mod follow;
mod inspect;
mod installation;
mod progress;
mod retire;

use std::collections::BTreeSet;
use std::sync::Arc;

use bowline_compose::{Definition, FieldPath, Graph, secret_status};
use bowline_core::{Diagnostic, ErrorClass, ObjectRef};
use bowline_kube::json::text;
use bowline_kube::object::{Live, Object};
use bowline_kube::{ApiError, Resource, kro};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

pub(super) use self::documents::{documents, shared};
pub(crate) use self::retire::retire;
use super::outline::{Sketch, preview_all};
use super::{Composition, Graphs};
use crate::faults::merged;
use crate::inventory::Realised;
use crate::inventory::ledger::{Ledger, Ranked};
use crate::inventory::model::Inventory;
use crate::outputs::Outputs;
use crate::session::{Session, next_look};

/// A composition that kro runs.
pub(crate) struct Delegation {
    composition: Composition,
    /// Whether the revision is still to be deployed.
    is_new: bool,
    /// Whether the node has objects from direct mode, which kro is to adopt.
    takes_over: bool,
}

impl Delegation {
    pub(crate) fn new(mut composition: Composition, inventory: &Inventory, revision: u32) -> Self {
        // The server gives the instance its own uid and generation.
        composition.instance.metadata.clear();
        let is_new = inventory.current().is_none_or(|current| current.number != revision);
        let is_direct =
            |object: &ObjectRef| !kro::is_definition(object) && *object != composition.reference();
        let takes_over =
            is_new && inventory.objects.iter().any(|(object, entry)| is_direct(object) && !entry.spared);
        Self { composition, is_new, takes_over }
    }

    /// Makes the checks, and gives the definitions and the instance, and whether no other object of the node stays.
    pub(crate) async fn foresee(&self, session: &Session<'_>) -> Result<(Vec<Ranked>, bool), Diagnostic> {
        let graphs = &self.composition.graphs;
        if self.is_new {
            checks::support(session, graphs).await?;
            checks::succession(session, graphs, session.orders.allow_destroy).await.map_err(merged)?;
            let sketch = self.sketch(session)?;
            checks::home(graphs, &sketch, &session.node.namespace)?;
            if let Some(instance) = self.read(session).await?.filter(|_| !session.orders.allow_destroy) {
                checks::pruning(&kro::members(&session.cluster, &instance.state).await?, &sketch)?;
            }
        }
        Ok((self.objects(session), !self.takes_over))
    }

    pub(crate) async fn realise(
        &self,
        session: &Session<'_>,
        ledger: &Ledger<'_>,
    ) -> Result<Realised, Diagnostic> {
        if self.is_new {
            let Composition { graphs, instance, .. } = &self.composition;
            checks::warnings(session.node, graphs, instance)
                .into_iter()
                .for_each(|warning| session.warn(warning));
        }
        let mut definitions = self.objects(session);
        definitions.pop();
        // Until the instance exists, another node would take the definitions for unused.
        let names: BTreeSet<&str> = definitions.iter().map(|it| &*it.object.reference.name).collect();
        let turn = session.connection.take_turn(names).await;
        for definition in &definitions {
            for live in ledger.put(vec![definition.clone()], &[]).await? {
                follow::until_active(session, live).await?;
            }
        }
        self.until_served(session).await?;
        let written = ledger.put(Vec::from_iter(self.objects(session).pop()), &[]).await?.pop();
        drop(turn);
        let Some(instance) = written else { return Ok(Realised::default()) };
        let (instance, members) = self.follow(session, ledger, instance).await?;
        let status = Some(self.outputs(session, &instance.state));
        Ok(Realised { objects: [instance].into_iter().chain(members).collect(), status })
    }

    /// The instance as it is now.
    pub(crate) async fn observe(&self, session: &Session<'_>) -> Result<Realised, Diagnostic> {
        let instance = self.read(session).await?;
        let status = self.outputs(session, instance.as_ref().map_or(&Value::Null, |live| &live.state));
        Ok(Realised { objects: Vec::from_iter(instance), status: Some(status) })
    }

    fn root(&self) -> &Definition {
        self.composition.graphs.root().definition()
    }

    fn sketch(&self, session: &Session<'_>) -> Result<Sketch, Diagnostic> {
        let Composition { graphs, instance, .. } = &self.composition;
        preview_all(graphs, instance, session.context.limits).map_err(merged)
    }

    /// The instance is last, and is deleted first.
    fn objects(&self, session: &Session<'_>) -> Vec<Ranked> {
        let (root, catalog) = (self.root(), session.cluster.catalog());
        // kro chooses the plural. Until it has, nothing is sent to the kind.
        let coming = || Resource {
            namespaced: root.is_namespaced(),
            ..Resource::namespaced(
                root.api_version(),
                root.kind(),
                &format!("{}s", root.kind().to_lowercase()),
            )
        };
        let mut bodies = shared(documents(&self.composition.graphs, &self.composition.instance));
        let instance = bodies.pop().map(|item| {
            (item.body, catalog.find(root.api_version(), root.kind()).cloned().unwrap_or_else(coming), 1)
        });
        let ranked = |(body, resource, rank): (Value, Resource, usize)| {
            let reference =
                resource.reference(Some(&session.node.namespace), text(&body["metadata"]["name"]));
            Ranked { object: Object { resource, reference, body }, rank: vec![rank] }
        };
        bodies
            .into_iter()
            .map(|item| (item.body, kro::definitions(), 0))
            .chain(instance)
            .map(ranked)
            .collect()
    }

    pub(crate) async fn read(&self, session: &Session<'_>) -> Result<Option<Live>, ApiError> {
        self.composition.read_instance(session).await
    }

    /// The server's discovery lags behind a CRD that kro has just made.
    async fn until_served(&self, session: &Session<'_>) -> Result<(), Diagnostic> {
        let (root, started) = (self.root(), Instant::now());
        let mut catalog = session.cluster.catalog();
        while catalog.find(root.api_version(), root.kind()).is_none() {
            if started.elapsed() >= session.timeout {
                let message =
                    format!("the definition is Active, but the cluster does not serve {}", root.kind());
                return Err(Diagnostic::new(message).with_class(ErrorClass::Timeout));
            }
            sleep_until(next_look(started)).await;
            catalog = session.cluster.catalog_since(Instant::now()).await?;
        }
        Ok(())
    }

    fn outputs(&self, session: &Session<'_>, instance: &Value) -> Outputs {
        let Composition { graphs, instance: own, .. } = &self.composition;
        let (status, secret) = (&instance["status"], secret_paths(graphs, graphs.root(), own.secret.clone()));
        // The types and states of conditions are ordinary words.
        let values = secret.iter().filter(|path| **path != FieldPath::from_keys(["conditions"]));
        values
            .filter_map(|path| path.find(status))
            .for_each(|value| session.context.events.conceal_all(value));
        let values = status.as_object().cloned().unwrap_or_default();
        let is_secret =
            |name: &&String| secret.iter().any(|path| FieldPath::from_keys([name]).contains(path));
        let declared = self.root().document()["spec"]["schema"]["status"].as_object().into_iter().flatten();
        let unset = |name: &String| {
            (
                name.clone(),
                Diagnostic::new(format!("kro has not set `status.{name}` of the {}", self.root().kind())),
            )
        };
        Outputs {
            secret: values.keys().filter(is_secret).cloned().collect(),
            missing: declared
                .map(|(name, _)| name)
                .filter(|name| !values.contains_key(*name))
                .map(unset)
                .collect(),
            values,
        }
    }
}

impl Composition {
    /// Of the instance that kro mode applies.
    pub(super) fn reference(&self) -> ObjectRef {
        let root = self.graphs.root().definition();
        let namespace = root.is_namespaced().then_some(&*self.instance.namespace);
        ObjectRef::new(
            bowline_core::object::group_of(root.api_version()),
            root.kind(),
            namespace,
            &self.instance.name,
        )
    }

    async fn read_instance(&self, session: &Session<'_>) -> Result<Option<Live>, ApiError> {
        let (root, reference) = (self.graphs.root().definition(), self.reference());
        let Some(resource) = served(session, root.api_version(), root.kind()).await? else { return Ok(None) };
        let state =
            session.cluster.client().get(&resource, reference.namespace.as_deref(), &reference.name).await?;
        Ok(state.map(|state| Live { resource, reference, state }))
    }

    /// Direct mode would prune the instance, and kro would then delete the objects that it had just taken.
    pub(super) async fn refuse_taking_back(&self, session: &Session<'_>) -> Result<(), Diagnostic> {
        let Some(instance) = self.read_instance(session).await? else { return Ok(()) };
        Err(Diagnostic::new(format!("kro runs {}, and would delete its objects with it", instance.reference))
            .with_location(session.node.place.location())
            .with_hint("keep `mode: kro`, or `bowline delete` the node before it goes back to direct mode"))
    }
}

fn secret_paths(graphs: &Graphs, graph: &Arc<Graph>, in_spec: Vec<FieldPath>) -> Vec<FieldPath> {
    secret_status(graph, in_spec, &|resource, in_spec| {
        graphs.nested(graph, resource).map(|inner| secret_paths(graphs, inner, in_spec)).unwrap_or_default()
    })
}

/// The API version and kind of the instances of a definition that is stored in the cluster.
fn kind_of(definition: &Value) -> (String, &str) {
    let schema = &definition["spec"]["schema"];
    let group = schema["group"].as_str().filter(|group| !group.is_empty()).unwrap_or("kro.run");
    (format!("{group}/{}", text(&schema["apiVersion"])), text(&schema["kind"]))
}

/// Asks the cluster again if the kind is unknown and this run has changed something since it last asked.
async fn served(session: &Session<'_>, api_version: &str, kind: &str) -> Result<Option<Resource>, ApiError> {
    let known = session.cluster.catalog().find(api_version, kind).cloned();
    match session.connection.last_change().filter(|_| known.is_none()) {
        Some(changed_at) => {
            Ok(session.cluster.catalog_since(changed_at).await?.find(api_version, kind).cloned())
        }
        None => Ok(known),
    }
}

//! Evaluation of one instance, as a state that a driver feeds with live objects.

mod instance;
mod pending;
mod preview;
mod readiness;
mod render;
mod scope;
mod secrecy;
mod selector;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::{Diagnostic, ObjectRef};
use serde_json::Value as Json;

pub use self::instance::Instance;
pub use self::pending::{Awaited, Pending};
use self::pending::{Error, Halt};
pub use self::preview::{Deferral, Deferred, Preview, render_partial};
pub use self::readiness::Readiness;
pub use self::render::Rendered;
use self::render::Renderer;
use self::scope::Scope;
pub use self::secrecy::secret_status;
pub use self::status::{State, Status};
use crate::compile::referred;
use crate::template::Expression;
use crate::{FieldPath, Graph, Resource, Role};

/// What to do about a resource.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// Apply these, then [observe](Evaluation::observe) them. A collection may have none.
    Apply(Vec<Rendered>),
    /// Read this, then [observe](Evaluation::observe) it. A named object that is missing is waited for.
    Read(External),
    /// It is no part of this instance; what it applied earlier is to be pruned.
    Skipped(Skip),
    /// Ask again after the next observation of one of [`Pending::resources`], or once one is skipped.
    Pending(Pending),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// This `includeWhen` is false.
    Excluded { expression: String },
    /// It refers to this resource, which is skipped.
    Needs { id: String },
}

/// Objects that are only read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct External {
    pub api_version: String,
    pub kind: String,
    /// `None` for a cluster-scoped kind. With a selector it also means all namespaces.
    pub namespace: Option<String>,
    pub lookup: Lookup,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Name(String),
    /// A label selector such as `app=web,tier in (a,b)`. Empty text selects everything.
    Selector(String),
}

/// The state of one pass over an instance.
///
/// The driver calls [`resolve`](Self::resolve) for each resource, in any order and as often as it likes,
/// does what the answer says, and reports what it then sees with [`observe`](Self::observe).
pub struct Evaluation {
    graph: Arc<Graph>,
    instance: Json,
    /// From `schema` down.
    secret: Vec<FieldPath>,
    slots: Vec<Slot>,
    /// The resource that rendered each object.
    claims: HashMap<ObjectRef, usize>,
}

#[derive(Clone, Default)]
struct Slot {
    progress: Progress,
    /// The value of the resource's id.
    live: Option<Json>,
    /// The values that are secret in any of its objects.
    secret: Vec<FieldPath>,
    claimed: Vec<ObjectRef>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Waiting,
    Ready,
    Skipped,
    Failed,
}

impl Evaluation {
    pub fn new(graph: Arc<Graph>, instance: &Instance) -> Self {
        Self {
            instance: instance.to_object(graph.definition()),
            secret: instance.secret_paths(),
            slots: vec![Slot::default(); graph.definition().resources().len()],
            claims: HashMap::new(),
            graph,
        }
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// An error is final, and marks the resource as failed. A value that the spec lacks is one, since no
    /// wait could bring it.
    pub fn resolve(&mut self, resource: usize) -> Result<Resolution, Diagnostic> {
        if matches!(self.slots[resource].progress, Progress::Skipped | Progress::Failed) {
            self.slots[resource].progress = Progress::Waiting;
        }
        match self.try_resolve(resource) {
            Ok(resolution) => Ok(resolution),
            Err(Halt::Pending(pending)) => Ok(Resolution::Pending(*pending)),
            Err(failure) => {
                self.fail(resource);
                Err(failure.into())
            }
        }
    }

    /// Takes the latest live objects of a resource, those of a collection in the order of their rendering.
    ///
    /// Its dependents wait until it is `ready`; the status does not. See [`Graph::ready_when`].
    pub fn observe(&mut self, resource: usize, mut objects: Vec<Json>, ready: bool) {
        let live =
            if self.resource(resource).role().is_list() { Some(objects.into()) } else { objects.pop() };
        let slot = &mut self.slots[resource];
        slot.progress = if ready && live.is_some() { Progress::Ready } else { Progress::Waiting };
        slot.live = live;
    }

    /// Says that values in a resource's live objects are secret, as parts of a nested instance's status may be.
    pub fn mark_secret(&mut self, resource: usize, paths: impl IntoIterator<Item = FieldPath>) {
        let secret = &mut self.slots[resource].secret;
        secret.extend(paths);
        secret.sort_unstable();
        secret.dedup();
    }

    /// Says that a resource could not be applied or read, which shows in the status.
    pub fn fail(&mut self, resource: usize) {
        self.slots[resource].progress = Progress::Failed;
    }

    fn resource(&self, position: usize) -> &Resource {
        &self.graph.definition().resources()[position]
    }

    fn scope(&self, resource: Option<usize>) -> Scope<'_> {
        Scope { evaluation: self, resource, instance: &self.instance, items: &[] }
    }

    fn try_resolve(&mut self, position: usize) -> Result<Resolution, Halt> {
        if let Some(skip) =
            self.skipped_need(position).map_or_else(|| self.exclusion(position), |it| Ok(Some(it)))?
        {
            self.skip(position);
            return Ok(Resolution::Skipped(skip));
        }
        let resource = self.resource(position);
        self.await_resources(position, resource.inputs())?;
        if resource.role().is_external() {
            return self.external(position).map(Resolution::Read);
        }
        let mut renderer = Renderer::new(self, position);
        let objects = renderer.objects(&renderer.lists()?, &mut |_, _, _| false)?;
        self.claim(position, &objects)?;
        self.note_secrets(position, &objects);
        Ok(Resolution::Apply(objects))
    }

    fn skipped_need(&self, position: usize) -> Option<Skip> {
        let needs = self.graph.dag().needs(position);
        let &skipped = needs.iter().find(|&&need| self.slots[need].progress == Progress::Skipped)?;
        Some(Skip::Needs { id: self.resource(skipped).id().to_owned() })
    }

    fn exclusion(&self, position: usize) -> Result<Option<Skip>, Halt> {
        let resource = self.resource(position);
        self.await_resources(position, resource.include_when.iter())?;
        for condition in &resource.include_when {
            if !self.scope(Some(position)).holds(condition)? {
                return Ok(Some(Skip::Excluded { expression: condition.text_at(0) }));
            }
        }
        Ok(None)
    }

    /// Names the first resource that is not ready, and lists all that the waiter needs and still lacks,
    /// since any of them may yet be skipped.
    fn await_resources<'a>(
        &self,
        waiter: usize,
        mut expressions: impl Iterator<Item = &'a Expression>,
    ) -> Result<(), Halt> {
        let definition = self.graph.definition();
        let is_unready = |&need: &usize| self.slots[need].progress != Progress::Ready;
        let Some((need, expression)) =
            expressions.find_map(|it| Some((referred(definition, it).find(is_unready)?, it)))
        else {
            return Ok(());
        };
        let needs = self.graph.dag().needs(waiter).iter().copied().filter(is_unready).collect();
        let awaited = Awaited::Resource { id: self.resource(need).id().to_owned() };
        Err(Halt::pending(self.resource(waiter).id(), awaited, needs, expression.place.clone()))
    }

    fn external(&self, position: usize) -> Result<External, Halt> {
        let resource = self.resource(position);
        let mut renderer = Renderer::new(self, position);
        let (namespace, lookup) = if resource.role() == Role::Selection {
            let filled = renderer.fill(&[], &mut |_, _, _| false)?;
            let selector = selector::to_text(&filled.object["metadata"]["selector"]).map_err(|fault| {
                let place = resource.body_place.field("metadata").field("selector").key();
                Halt::failed(&place, Error::Selector { id: resource.id().to_owned(), fault })
            })?;
            (renderer.namespace(&filled)?, Lookup::Selector(selector))
        } else {
            let reference = renderer.object(&[], &mut |_, _, _| false)?.reference;
            (reference.namespace, Lookup::Name(reference.name))
        };
        Ok(External {
            api_version: resource.api_version().to_owned(),
            kind: resource.kind().to_owned(),
            namespace,
            lookup,
        })
    }

    fn skip(&mut self, position: usize) {
        self.release(position);
        self.slots[position] = Slot { progress: Progress::Skipped, ..Slot::default() };
    }

    fn release(&mut self, position: usize) {
        for reference in std::mem::take(&mut self.slots[position].claimed) {
            self.claims.remove(&reference);
        }
    }

    /// Records a resource's objects, unless another resource has rendered one of them.
    fn claim(&mut self, position: usize, objects: &[Rendered]) -> Result<(), Halt> {
        self.release(position);
        let references = objects.iter().filter(|it| it.has_identity()).map(|it| &it.reference);
        if let Some((object, &first)) = references.clone().find_map(|it| self.claims.get_key_value(it)) {
            let second = self.resource(position);
            let (first, object) = (self.resource(first).id().to_owned(), object.clone());
            let error = Error::Claimed { first, second: second.id().to_owned(), object };
            return Err(Halt::failed(&second.body_place.field("metadata").field("name"), error));
        }
        self.claims.extend(references.clone().map(|reference| (reference.clone(), position)));
        self.slots[position].claimed = references.cloned().collect();
        Ok(())
    }

    fn note_secrets(&mut self, position: usize, objects: &[Rendered]) {
        self.mark_secret(position, objects.iter().flat_map(|object| object.secret.iter().cloned()));
    }
}

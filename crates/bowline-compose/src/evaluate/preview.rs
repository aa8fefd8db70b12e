//! Rendering without a cluster.
//!
//! A rendered object stands in for its live one, but only for values that the server will hand back as they
//! are. An expression that reads anything else is left as text, even if it has a fallback for absent data.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_cel::{Reference, Type};
use bowline_core::{Diagnostic, Location};

use super::pending::Halt;
use super::render::Renderer;
use super::scope::{Scope, Variable, path_of};
use super::{Evaluation, Instance, Rendered, Skip};
use crate::place::Place;
use crate::template::Expression;
use crate::{FieldPath, Graph, Role};

#[derive(Clone, Debug, Default)]
pub struct Preview {
    /// In the order of the graph.
    pub objects: Vec<Rendered>,
    pub skipped: Vec<(usize, Skip)>,
    /// All that is known only at apply, in the order of the graph.
    pub deferred: Vec<Deferred>,
}

#[derive(Clone, Debug)]
pub struct Deferred {
    pub resource: usize,
    pub what: Deferral,
    /// The string as it was written.
    pub text: String,
    place: Place,
}

impl Deferred {
    pub fn location(&self) -> Location {
        self.place.location()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// The value at this path in the resource's objects.
    Value(FieldPath),
    /// Whether the resource, and with it its dependents, is included. They are rendered as if it were.
    Inclusion,
    /// How many objects the resource has. One is rendered to stand for them all.
    Members,
}

/// Renders what is known before any object exists.
pub fn preview(graph: &Arc<Graph>, instance: &Instance) -> Result<Preview, Vec<Diagnostic>> {
    let mut evaluation = Evaluation::new(Arc::clone(graph), instance);
    let mut knowledge =
        Knowledge { instance: instance.unknown_paths(), resources: vec![Vec::new(); graph.dag().len()] };
    let (mut preview, mut errors) = (Preview::default(), Vec::new());
    for &resource in graph.dag().order() {
        if let Err(halt) = preview.add(&mut evaluation, &mut knowledge, resource) {
            errors.push(halt.into());
        }
    }
    if errors.is_empty() { Ok(preview) } else { Err(errors) }
}

impl Preview {
    fn add(
        &mut self,
        evaluation: &mut Evaluation,
        knowledge: &mut Knowledge,
        position: usize,
    ) -> Result<(), Halt> {
        if let Some(skip) = self.skip(evaluation, knowledge, position)? {
            evaluation.skip(position);
            self.skipped.push((position, skip));
            return Ok(());
        }
        let role = evaluation.resource(position).role();
        if role.is_external() {
            return Ok(());
        }
        let objects = self.render(evaluation, knowledge, position)?;
        evaluation.claim(position, &objects)?;
        if let (Role::Object, [only]) = (role, &objects[..]) {
            evaluation.observe(position, vec![only.object.clone()], true);
            knowledge.resources[position].clone_from(&only.unknown);
        }
        self.objects.extend(objects);
        Ok(())
    }

    fn skip(
        &mut self,
        evaluation: &Evaluation,
        knowledge: &Knowledge,
        position: usize,
    ) -> Result<Option<Skip>, Halt> {
        if let Some(skip) = evaluation.skipped_need(position) {
            return Ok(Some(skip));
        }
        let scope = evaluation.scope(Some(position));
        let conditions = evaluation.resource(position).include_when.iter();
        let (known, unknown): (Vec<_>, Vec<_>) = conditions.partition(|it| knowledge.covers(&scope, it));
        for condition in known {
            match scope.holds(condition) {
                Ok(true) => {}
                Ok(false) => return Ok(Some(Skip::Excluded { expression: condition.text_at(0) })),
                // It may be guarded by a condition that is not known yet.
                Err(_) if !unknown.is_empty() => {}
                Err(halt) => return Err(halt),
            }
        }
        unknown.into_iter().for_each(|condition| self.defer(position, Deferral::Inclusion, condition));
        Ok(None)
    }

    fn render(
        &mut self,
        evaluation: &Evaluation,
        knowledge: &Knowledge,
        position: usize,
    ) -> Result<Vec<Rendered>, Halt> {
        let scope = evaluation.scope(Some(position));
        let mut renderer = Renderer::new(evaluation, position);
        let mut lists = evaluation.resource(position).for_each.iter().map(|(_, list)| list);
        let lists = match lists.find(|list| !knowledge.covers(&scope, list)) {
            Some(unknown) => {
                self.defer(position, Deferral::Members, unknown);
                Vec::new()
            }
            None => renderer.lists()?,
        };
        let mut deferred = BTreeMap::new();
        let objects = renderer.objects(&lists, &mut |scope, expression, path| {
            let is_deferred = !knowledge.covers(scope, expression);
            if is_deferred {
                deferred.entry(path.clone()).or_insert_with(|| expression.clone());
            }
            is_deferred
        })?;
        deferred
            .into_iter()
            .for_each(|(path, expression)| self.defer(position, Deferral::Value(path), &expression));
        Ok(objects)
    }

    fn defer(&mut self, resource: usize, what: Deferral, expression: &Expression) {
        let (text, place) = (expression.program.source().to_owned(), expression.place.clone());
        self.deferred.push(Deferred { resource, what, text, place });
    }
}

/// The paths that hold stand-ins.
struct Knowledge {
    instance: Vec<FieldPath>,
    resources: Vec<Vec<FieldPath>>,
}

impl Knowledge {
    fn covers(&self, scope: &Scope<'_>, expression: &Expression) -> bool {
        expression.references.iter().all(|reference| {
            let path = path_of(reference);
            let is_clear_of = |unknown: &[FieldPath]| !unknown.iter().any(|unknown| unknown.overlaps(&path));
            match scope.variable(&reference.variable) {
                Some(Variable::Instance) => is_clear_of(&self.instance),
                Some(Variable::Iterator { position, .. }) => position < scope.items.len(),
                Some(Variable::Resource(other)) => {
                    is_clear_of(&self.resources[other]) && is_kept(scope, other, reference)
                }
                None => false,
            }
        })
    }
}

/// Whether a template sets the value, and the server adds nothing to it: a scalar, or a map such as a selector.
fn is_kept(scope: &Scope<'_>, resource: usize, reference: &Reference) -> bool {
    let Evaluation { graph, slots, .. } = scope.evaluation;
    let value =
        slots[resource].live.as_ref().and_then(|object| FieldPath::from_keys(&reference.path).find(object));
    let declared =
        reference.path.iter().try_fold(graph.nodes[resource].object.clone(), |parent, key| parent.field(key));
    match (reference.path.first().map(String::as_str), value) {
        (Some("status" | "stringData"), _) | (_, None) => false,
        (first, Some(map)) if map.is_object() => {
            first != Some("metadata")
                && matches!(declared, Some(Type::Map(_, value)) if *value == Type::String)
        }
        (_, Some(value)) => !value.is_array() && !value.is_null(),
    }
}

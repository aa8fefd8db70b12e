//! The variables that one expression sees, and which of them are secret.

use bowline_cel::{Bindings, Data, Reference};
use serde_json::Value as Json;

use super::Evaluation;
use super::pending::Halt;
use crate::FieldPath;
use crate::compile::referred;
use crate::definition::INSTANCE;
use crate::json::describe;
use crate::template::Expression;

/// Holds a whole earlier version of its object, data included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub evaluation: &'a Evaluation,
    /// The resource that is being evaluated, or `None` for the status.
    pub resource: Option<usize>,
    /// The value of `schema`.
    pub instance: &'a Json,
    /// The present item of each of the resource's iterators.
    pub items: &'a [&'a Json],
}

pub(super) enum Variable<'a> {
    Instance,
    Resource(usize),
    Iterator { position: usize, list: &'a Expression },
}

impl<'a> Scope<'a> {
    pub fn variable(&self, name: &str) -> Option<Variable<'a>> {
        let definition = self.evaluation.graph.definition();
        if name == INSTANCE {
            return Some(Variable::Instance);
        }
        definition.position(name).map(Variable::Resource).or_else(|| {
            let iterators = &definition.resources()[self.resource?].for_each;
            let position = iterators.iter().position(|(iterator, _)| iterator == name)?;
            Some(Variable::Iterator { position, list: &iterators[position].1 })
        })
    }

    fn data(&self, name: &str) -> Option<Data<'a>> {
        let Evaluation { graph, slots, .. } = self.evaluation;
        Some(match self.variable(name)? {
            Variable::Instance => Data::typed(self.instance, &graph.instance_type),
            Variable::Resource(other) => {
                Data::typed(slots[other].live.as_ref()?, &graph.nodes[other].variable)
            }
            Variable::Iterator { position, .. } => {
                Data::typed(self.items.get(position)?, &graph.nodes[self.resource?].iterators[position])
            }
        })
    }

    /// `None` for `omit()`.
    pub fn evaluate(&self, expression: &Expression) -> Result<Option<Json>, Halt> {
        let mut bindings = Bindings::new();
        for Reference { variable, .. } in expression.references.iter() {
            if let Some(data) = self.data(variable) {
                bindings.variable(variable, data);
            }
        }
        expression.program.evaluate(&bindings).map_err(|failure| {
            let waiter =
                self.resource.map_or("status", |it| self.evaluation.graph.definition().resources()[it].id());
            Halt::from_failure(waiter, expression, failure, self.sources(expression))
        })
    }

    pub fn holds(&self, condition: &Expression) -> Result<bool, Halt> {
        truth(condition, self.evaluate(condition)?)
    }

    /// The resources that an expression reads, directly or through an iterator.
    fn sources(&self, expression: &Expression) -> Vec<usize> {
        let lists = expression.references.iter().filter_map(|reference| {
            match self.variable(&reference.variable)? {
                Variable::Iterator { list, .. } => Some(list),
                _ => None,
            }
        });
        let definition = self.evaluation.graph.definition();
        let mut sources: Vec<usize> =
            lists.chain([expression]).flat_map(|it| referred(definition, it)).collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// Whether an expression can read a secret value, on any of its branches.
    pub fn is_secret(&self, expression: &Expression) -> bool {
        expression.references.iter().any(|reference| {
            let path = path_of(reference);
            let is_among = |secret: &[FieldPath]| secret.iter().any(|secret| secret.overlaps(&path));
            match self.variable(&reference.variable) {
                Some(Variable::Instance) => is_among(&self.evaluation.secret),
                Some(Variable::Iterator { list, .. }) => self.is_secret(list),
                Some(Variable::Resource(other)) => {
                    let is_secret = self.evaluation.graph.definition().resources()[other].is_secret();
                    (is_secret && is_among(&content_of_secrets()))
                        || is_among(&self.evaluation.slots[other].secret)
                }
                None => false,
            }
        })
    }
}

/// As a condition, null is false.
pub(super) fn truth(condition: &Expression, result: Option<Json>) -> Result<bool, Halt> {
    match result.unwrap_or_default() {
        Json::Bool(value) => Ok(value),
        Json::Null => Ok(false),
        other => Err(Halt::wrong_result(condition, "a bool", describe(&other))),
    }
}

/// A path that holds all that the reference can read. It ends before a name that may be an escaped spelling.
pub(super) fn path_of(reference: &Reference) -> FieldPath {
    FieldPath::from_keys(reference.path.iter().take_while(|key| !key.contains("__")))
}

fn content_of_secrets() -> [FieldPath; 3] {
    [&["data"][..], &["stringData"], &["metadata", "annotations", LAST_APPLIED]].map(FieldPath::from_keys)
}

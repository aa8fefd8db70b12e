//! From a resource's template to its objects.

use std::collections::BTreeSet;

use bowline_core::object::group_of;
use bowline_core::{Limit, ObjectRef};
use serde_json::Value as Json;

use super::Evaluation;
use super::pending::{Error, Halt};
use super::scope::Scope;
use crate::definition::is_subdomain;
use crate::json::{describe, weight};
use crate::template::Expression;
use crate::{FieldPath, Resource};

/// An object to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    pub resource: usize,
    /// It has a namespace unless its kind is known to have none.
    pub reference: ObjectRef,
    pub object: Json,
    /// The values that drew on a Secret or on a secret part of the spec.
    pub secret: Vec<FieldPath>,
    /// In a preview, the values that still hold their `${...}` text.
    pub unknown: Vec<FieldPath>,
}

/// Says of an expression and the path of its value whether to leave it as text.
pub(super) type Defer<'a> = &'a mut dyn FnMut(&Scope<'_>, &Expression, &FieldPath) -> bool;

pub(super) struct Renderer<'a> {
    scope: Scope<'a>,
    position: usize,
    resource: &'a Resource,
    bytes: usize,
}

impl<'a> Renderer<'a> {
    pub fn new(evaluation: &'a Evaluation, position: usize) -> Self {
        let resource = &evaluation.graph.definition().resources()[position];
        Self { scope: evaluation.scope(Some(position)), position, resource, bytes: 0 }
    }

    /// The list of each iterator. An empty one makes the later ones needless.
    pub fn lists(&self) -> Result<Vec<Vec<Json>>, Halt> {
        let mut lists = Vec::new();
        for (_, list) in &self.resource.for_each {
            match self.scope.evaluate(list)?.unwrap_or_default() {
                Json::Array(items) if items.is_empty() => return Ok(vec![items]),
                Json::Array(items) => lists.push(items),
                other => return Err(Halt::wrong_result(list, "a list", describe(&other))),
            }
        }
        Ok(lists)
    }

    /// One object for each combination of items, the last list varying fastest.
    pub fn objects(&mut self, lists: &[Vec<Json>], defer: Defer<'_>) -> Result<Vec<Rendered>, Halt> {
        let size = lists.iter().fold(1_usize, |size, list| size.saturating_mul(list.len()));
        let place = self.resource.place.field("forEach").key();
        place.limits().check(Limit::CollectionSize, size).map_err(|limit| Halt::failed(&place, limit))?;
        let objects = (0..size).map(|member| self.object(&combination(lists, member), defer));
        let objects: Vec<Rendered> = objects.collect::<Result<_, _>>()?;
        let mut seen = BTreeSet::new();
        match objects.iter().find(|it| it.has_identity() && !seen.insert(&it.reference)) {
            Some(repeated) => {
                let error =
                    Error::Repeated { id: self.resource.id().to_owned(), object: repeated.reference.clone() };
                Err(Halt::failed(&place, error))
            }
            None => Ok(objects),
        }
    }

    pub fn object(&mut self, items: &[&Json], defer: Defer<'_>) -> Result<Rendered, Halt> {
        let mut rendered = self.fill(items, defer)?;
        rendered.reference.name = self.name(&rendered)?;
        rendered.reference.namespace = self.namespace(&rendered)?.or_else(|| self.default_namespace());
        match &rendered.reference.namespace {
            Some(namespace) => rendered.object["metadata"]["namespace"] = namespace.clone().into(),
            None if self.is_namespaced() == Some(true) => {
                return Err(self.bad_identity("namespace", "is empty"));
            }
            None => drop(rendered.object["metadata"].as_object_mut().map(|it| it.remove("namespace"))),
        }
        Ok(rendered)
    }

    /// The template with its values, but with no name or namespace in its reference.
    pub fn fill(&mut self, items: &[&Json], defer: Defer<'_>) -> Result<Rendered, Halt> {
        let scope = Scope { items, ..self.scope };
        let limits = self.resource.place.limits();
        let (mut secret, mut unknown, mut bytes) = (Vec::new(), Vec::new(), self.bytes);
        let filled = self.resource.body.fill(&FieldPath::default(), &mut |expression, path| {
            let value = if defer(&scope, expression, path) {
                unknown.push(path.clone());
                Some(expression.program.source().into())
            } else {
                scope.evaluate(expression)?
            };
            if value.is_some() && scope.is_secret(expression) {
                secret.push(path.clone());
            }
            bytes += value.as_ref().map_or(0, weight);
            limits
                .check(Limit::RenderBytes, bytes)
                .map_err(|limit| Halt::failed(&expression.place, limit))?;
            Ok(value)
        });
        let object = filled?.unwrap_or_default();
        self.bytes += weight(&object);
        limits
            .check(Limit::RenderBytes, self.bytes)
            .map_err(|limit| Halt::failed(&self.resource.place, limit))?;
        let reference = ObjectRef::new(group_of(self.resource.api_version()), self.resource.kind(), None, "");
        Ok(Rendered { resource: self.position, reference, object, secret, unknown })
    }

    fn is_namespaced(&self) -> Option<bool> {
        self.scope.evaluation.graph.is_namespaced(self.position)
    }

    fn default_namespace(&self) -> Option<String> {
        let namespace = self.scope.instance["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        namespace.filter(|_| self.is_namespaced() != Some(false)).map(str::to_owned)
    }

    fn name(&self, rendered: &Rendered) -> Result<String, Halt> {
        // Each kind has its own rule, but no name may change the meaning of a URL.
        let is_valid = |name: &str| !name.contains(['/', '%']) && name != "." && name != "..";
        self.identity(rendered, "name", is_valid)?.ok_or_else(|| self.bad_identity("name", "is empty"))
    }

    /// The namespace that the resource itself gives.
    pub fn namespace(&self, rendered: &Rendered) -> Result<Option<String>, Halt> {
        self.identity(rendered, "namespace", |name| is_subdomain(name) && !name.contains('.'))
    }

    fn identity(
        &self,
        rendered: &Rendered,
        key: &'static str,
        is_valid: fn(&str) -> bool,
    ) -> Result<Option<String>, Halt> {
        match &rendered.object["metadata"][key] {
            Json::Null => Ok(None),
            Json::String(text) if text.is_empty() => Ok(None),
            Json::String(text) if is_valid(text) || !rendered.knows(key) => Ok(Some(text.clone())),
            Json::String(_) => Err(self.bad_identity(key, "has characters that it may not have")),
            _ => Err(self.bad_identity(key, "is not a string")),
        }
    }

    fn bad_identity(&self, key: &'static str, fault: &'static str) -> Halt {
        let place = self.resource.body_place.field("metadata").field(key);
        Halt::failed(&place, Error::Identity { id: self.resource.id().to_owned(), key, fault })
    }
}

impl Rendered {
    fn knows(&self, metadata_key: &str) -> bool {
        !self.unknown.contains(&FieldPath::from_keys(["metadata", metadata_key]))
    }

    /// Whether its name and namespace are known. They always are, except in a preview.
    pub fn has_identity(&self) -> bool {
        self.knows("name") && self.knows("namespace")
    }

    /// The object with null for each value that is not known.
    pub fn known_part(&self) -> Json {
        let mut object = self.object.clone();
        for path in &self.unknown {
            path.get_mut(&mut object).map(Json::take);
        }
        object
    }
}

fn combination(lists: &[Vec<Json>], mut member: usize) -> Vec<&Json> {
    let mut items = Vec::with_capacity(lists.len());
    for list in lists.iter().rev() {
        items.push(&list[member % list.len()]);
        member /= list.len();
    }
    items.reverse();
    items
}

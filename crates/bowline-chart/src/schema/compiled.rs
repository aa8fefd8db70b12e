//! A validator, and the stack that it needs: it recurses along `$ref` when it is built, used and dropped.

use std::collections::HashMap;

use bowline_core::{LimitExceeded, Limits};
use jsonschema::{Draft, Registry, Validator};
use serde_json::Value as Json;

use super::cost::{Cost, Scope, Walk};

/// Enough for any nesting of JSON, and for the schemas that one refers to by URL.
const BASE_STACK: usize = 16 << 20;
const STACK_PER_LINK: usize = 16 << 10;
pub(super) const MAX_LINKS: usize = 50_000;
pub(super) const BASE_URL: &str = "file:///values.schema.json";

/// The documents that a validator was built from.
pub(super) enum Documents {
    /// A schema with no reference.
    Single(Json),
    /// A schema at [`BASE_URL`], and all that it refers to.
    Linked(Box<Registry<'static>>),
}

pub(super) struct Compiled {
    /// Present until it is dropped.
    pub validator: Option<Validator>,
    pub documents: Documents,
    pub draft: Draft,
    pub links: usize,
    /// What compiling it took.
    pub steps: usize,
    pub pattern_weights: HashMap<String, usize>,
}

impl Compiled {
    /// The most that checking the values can take, added to the `steps` that are spent already.
    pub fn cost(&self, values: &Json, limits: &Limits, steps: usize) -> Result<Cost, LimitExceeded> {
        let walk = Walk::new(limits, &self.pattern_weights, steps);
        match &self.documents {
            Documents::Single(schema) => walk.measure(schema, values, &Scope::root(None, self.draft)),
            Documents::Linked(registry) => {
                let base = jsonschema::uri::from_str(BASE_URL).expect("the base URL is valid");
                let root = registry.resolver(base).lookup("#").expect("the schema is at the base URL");
                let (schema, resolver, draft) = root.into_inner();
                walk.measure(schema, values, &Scope::root(Some(resolver), draft))
            }
        }
    }

    /// `depth` is that of the [`Cost`].
    pub fn with<T>(&self, depth: usize, work: impl FnOnce(&Validator) -> T) -> T {
        with_stack_for(self.links.max(depth), || work(self.validator.as_ref().expect("not yet dropped")))
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        with_stack_for(self.links, || self.validator = None);
    }
}

pub(super) fn with_stack_for<T>(links: usize, work: impl FnOnce() -> T) -> T {
    stacker::grow(BASE_STACK + links * STACK_PER_LINK, work)
}

/// How many objects are or contain a reference, which bounds the length of any chain of them.
pub(super) fn links(value: &Json) -> usize {
    let is_reference = |key: &String| matches!(key.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef");
    match value {
        Json::Array(items) => items.iter().map(links).sum(),
        Json::Object(map) => {
            let below: usize = map.values().map(links).sum();
            below + usize::from(below > 0 || map.keys().any(is_reference))
        }
        _ => 0,
    }
}

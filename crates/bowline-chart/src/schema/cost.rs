//! An upper bound on the work of checking values against a schema.
//!
//! The validator cannot be stopped once it runs. So the values are first walked here as if every branch of the
//! schema were taken, and that walk stops at the limit.

use std::collections::{HashMap, HashSet};

use bowline_core::{Limit, LimitExceeded, Limits};
use bowline_template::regexp::Pattern;
use referencing::{Draft, Resolver};
use serde_json::{Map, Value as Json};

use super::budget::STEPS_PER_PATTERN_WEIGHT;
use super::compiled::MAX_LINKS;
use super::dialect::GO_PATTERN;

const STEPS_PER_REFERENCE: usize = 16;
const BYTES_PER_STEP: usize = 64;
/// A failure without its paths and what it quotes.
const BYTES_PER_FAILURE: usize = 256;
const STACK_PER_LEVEL: usize = 64 << 10;

/// The most that a check can take.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub steps: usize,
    /// Subschemas inside each other, through references too. The walk goes no deeper than just past [`MAX_LINKS`].
    pub depth: usize,
    /// The memory of all failures, if everything failed.
    pub failure_bytes: usize,
    /// The memory of the largest single failure: that of an `anyOf` or `oneOf` holds those of its branches.
    pub largest_failure_bytes: usize,
}

/// Where in a schema the walk is, and how it came there.
#[derive(Clone)]
pub(super) struct Scope<'r> {
    /// `None` for a schema with no reference.
    resolver: Option<Resolver<'r>>,
    draft: Draft,
    depth: usize,
    /// The length of the paths that a failure here would carry.
    path_bytes: usize,
    /// How often the validator may come here.
    passes: usize,
    /// Whether an `unevaluated` keyword above asks what is evaluated here.
    is_tracked: bool,
}

impl<'r> Scope<'r> {
    pub fn root(resolver: Option<Resolver<'r>>, draft: Draft) -> Self {
        Self { resolver, draft, depth: 0, path_bytes: 0, passes: 1, is_tracked: false }
    }

    /// For a subschema that applies to a member of the value.
    fn member(&self, key_bytes: usize) -> Self {
        Self { path_bytes: self.path_bytes + 2 * key_bytes, is_tracked: false, ..self.clone() }
    }

    /// For a subschema that applies to the same value, with this many further passes over it.
    fn in_place(&self, passes: usize) -> Self {
        let passes = self.passes.saturating_add(passes + usize::from(self.is_tracked));
        Self { passes, ..self.clone() }
    }
}

pub(super) struct Walk<'a> {
    limits: &'a Limits,
    pattern_weights: &'a HashMap<String, usize>,
    /// The addresses of the references being followed, each with that of its value. The validator ends such a loop too.
    following: HashSet<(usize, usize)>,
    cost: Cost,
}

impl<'a> Walk<'a> {
    /// `steps` have been spent already.
    pub fn new(limits: &'a Limits, pattern_weights: &'a HashMap<String, usize>, steps: usize) -> Self {
        Self { limits, pattern_weights, following: HashSet::new(), cost: Cost { steps, ..Cost::default() } }
    }

    pub fn measure(mut self, schema: &Json, value: &Json, scope: &Scope) -> Result<Cost, LimitExceeded> {
        self.apply(schema, value, scope)?;
        Ok(self.cost)
    }

    fn spend(&mut self, steps: usize, scope: &Scope) -> Result<(), LimitExceeded> {
        self.cost.steps = self.cost.steps.saturating_add(steps.saturating_mul(scope.passes));
        self.limits.check(Limit::SchemaSteps, self.cost.steps)
    }

    fn may_fail(&mut self, times: usize, quoted_bytes: usize, scope: &Scope) {
        let bytes = times.saturating_mul(BYTES_PER_FAILURE + scope.path_bytes).saturating_add(quoted_bytes);
        self.cost.failure_bytes = self.cost.failure_bytes.saturating_add(bytes);
    }

    /// Applies a subschema that is written inside another, where `$id` may start a new resource.
    fn subschema(&mut self, schema: &Json, value: &Json, scope: &Scope) -> Result<(), LimitExceeded> {
        let resource = scope.draft.create_resource_ref(schema);
        match &scope.resolver {
            Some(resolver) if resource.id().is_some() => {
                self.spend(STEPS_PER_REFERENCE, scope)?;
                let resolver = resolver.descend_into(resource).unwrap_or_else(|_| resolver.clone());
                let draft = scope.draft.detect(schema);
                self.apply(schema, value, &Scope { resolver: Some(resolver), draft, ..scope.clone() })
            }
            _ => self.apply(schema, value, scope),
        }
    }

    fn apply(&mut self, schema: &Json, value: &Json, scope: &Scope) -> Result<(), LimitExceeded> {
        let Json::Object(keywords) = schema else {
            self.may_fail(1, 0, scope);
            return self.spend(1, scope);
        };
        self.spend(1 + keywords.len(), scope)?;
        let mut scope = Scope { depth: scope.depth + 1, path_bytes: scope.path_bytes + 16, ..scope.clone() };
        self.cost.depth = self.cost.depth.max(scope.depth);
        if scope.depth > MAX_LINKS {
            return Ok(());
        }
        let mut same_value = scope.clone();
        if keywords.contains_key("unevaluatedProperties") || keywords.contains_key("unevaluatedItems") {
            same_value.passes = scope.passes.saturating_mul(2);
            same_value.is_tracked = true;
        }
        scope.is_tracked = false;
        stacker::maybe_grow(STACK_PER_LEVEL, 16 * STACK_PER_LEVEL, || {
            for (keyword, argument) in keywords {
                self.in_place(keyword, argument, value, &same_value)?;
                self.assertion(keyword, argument, value, &scope)?;
            }
            match value {
                Json::Object(entries) => self.entries(keywords, entries, &scope),
                Json::Array(items) => self.items(keywords, items, &scope),
                _ => Ok(()),
            }
        })
    }

    /// Follows a keyword whose subschemas apply to the value itself.
    fn in_place(
        &mut self,
        keyword: &str,
        argument: &Json,
        value: &Json,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        match (keyword, argument) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Json::String(url)) => {
                self.reference(keyword, url, value, &scope.in_place(0))?;
            }
            ("allOf", Json::Array(schemas)) => {
                let scope = scope.in_place(0);
                schemas.iter().try_for_each(|schema| self.subschema(schema, value, &scope))?;
            }
            // Branches are tried once for the verdict, and again for the reasons.
            ("anyOf" | "oneOf", Json::Array(schemas)) => {
                let scope = scope.in_place(1);
                let before = self.cost.failure_bytes;
                schemas.iter().try_for_each(|schema| self.subschema(schema, value, &scope))?;
                let bytes = self.cost.failure_bytes - before;
                self.cost.largest_failure_bytes = self.cost.largest_failure_bytes.max(bytes);
            }
            ("not" | "if" | "then" | "else", schema) => self.subschema(schema, value, &scope.in_place(0))?,
            ("dependencies" | "dependentSchemas", Json::Object(schemas)) => {
                let scope = scope.in_place(0);
                for (_, schema) in schemas.iter().filter(|(key, _)| value.get(key).is_some()) {
                    self.subschema(schema, value, &scope)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn reference(
        &mut self,
        keyword: &str,
        url: &str,
        value: &Json,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        self.spend(STEPS_PER_REFERENCE + url.len() / 16, scope)?;
        let Some(resolver) = &scope.resolver else { return Ok(()) };
        let target = match keyword {
            "$dynamicRef" => resolver.lookup_dynamic_ref(url),
            "$recursiveRef" => resolver.lookup_recursive_ref(),
            _ => resolver.lookup(url),
        };
        // The schema has compiled, so the validator does not follow a reference that leads nowhere.
        let Ok(target) = target else { return Ok(()) };
        let visit = (url.as_ptr().addr(), std::ptr::from_ref(value).addr());
        if !self.following.insert(visit) {
            return Ok(());
        }
        let (schema, resolver, draft) = target.into_inner();
        let path_bytes = scope.path_bytes + url.len();
        self.apply(schema, value, &Scope { resolver: Some(resolver), draft, path_bytes, ..scope.clone() })?;
        self.following.remove(&visit);
        Ok(())
    }

    /// Charges for a keyword that tests the value.
    fn assertion(
        &mut self,
        keyword: &str,
        argument: &Json,
        value: &Json,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        let text = value.as_str().unwrap_or_default();
        let steps = match keyword {
            "description" | "title" | "default" | "examples" | "$comment" | "definitions" | "$defs" => {
                return Ok(());
            }
            "required" | "dependentRequired" | "dependencies" => {
                let bytes = size(argument);
                self.may_fail(bytes / size_of::<Json>(), bytes, scope);
                bytes / BYTES_PER_STEP
            }
            "enum" | "const" | "not" => {
                let bytes = size(argument);
                self.may_fail(0, bytes, scope);
                bytes / BYTES_PER_STEP
            }
            GO_PATTERN | "pattern" => {
                let source = argument.as_str().unwrap_or_default();
                self.may_fail(0, source.len() + text.len(), scope);
                source.len() / BYTES_PER_STEP + text.len().saturating_mul(self.weight_of(source))
            }
            "format" if argument == "regex" => {
                let weight = Pattern::cached(text.as_bytes()).map_or(1, |pattern| pattern.weight());
                text.len() + weight * STEPS_PER_PATTERN_WEIGHT
            }
            "format" | "minLength" | "maxLength" => text.len() / BYTES_PER_STEP,
            "uniqueItems" if value.is_array() => size(value) / 16,
            _ => 0,
        };
        self.may_fail(1, 0, scope);
        self.spend(steps, scope)
    }

    fn weight_of(&self, pattern: &str) -> usize {
        self.pattern_weights.get(pattern).copied().unwrap_or(1)
    }

    fn entries(
        &mut self,
        keywords: &Map<String, Json>,
        entries: &Map<String, Json>,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        let named = keywords.get("properties").and_then(Json::as_object);
        let patterned = keywords.get("patternProperties").and_then(Json::as_object);
        let others = ["additionalProperties", "unevaluatedProperties"].map(|keyword| keywords.get(keyword));
        let names = keywords.get("propertyNames");
        if named.is_none() && patterned.is_none() && others == [None, None] && names.is_none() {
            return Ok(());
        }
        self.spend(entries.len() + named.map_or(0, Map::len) / 4, scope)?;
        for (key, value) in entries {
            let scope = scope.member(key.len());
            self.spend(key.len() / BYTES_PER_STEP, &scope)?;
            match named.and_then(|schemas| schemas.get(key)) {
                Some(schema) => self.subschema(schema, value, &scope)?,
                None => {
                    others.iter().flatten().try_for_each(|schema| self.subschema(schema, value, &scope))?
                }
            }
            for (pattern, schema) in patterned.into_iter().flatten() {
                self.spend(key.len().saturating_mul(self.weight_of(pattern)) / 8, &scope)?;
                self.subschema(schema, value, &scope)?;
            }
            if let Some(schema) = names {
                self.subschema(schema, &Json::from(key.as_str()), &scope)?;
            }
        }
        Ok(())
    }

    fn items(
        &mut self,
        keywords: &Map<String, Json>,
        items: &[Json],
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        let scope = scope.member(4);
        for keyword in ["prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"] {
            match keywords.get(keyword) {
                Some(Json::Array(schemas)) => {
                    schemas
                        .iter()
                        .zip(items)
                        .try_for_each(|(schema, item)| self.subschema(schema, item, &scope))?;
                }
                Some(schema) => items.iter().try_for_each(|item| self.subschema(schema, item, &scope))?,
                None => {}
            }
        }
        Ok(())
    }
}

/// Roughly the bytes of memory that a value takes.
fn size(value: &Json) -> usize {
    size_of::<Json>()
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(size).sum(),
            Json::Object(entries) => entries.iter().map(|(key, value)| key.len() + size(value)).sum(),
            _ => 0,
        }
}

//! The status of an instance, as kro computes it.

use std::collections::HashMap;

use bowline_core::Diagnostic;
use serde_json::{Map, Value as Json, json};

use super::pending::{Error, Halt, Pending};
use super::scope::Scope;
use super::{Evaluation, Progress};
use crate::FieldPath;
use crate::definition::BUILT_IN_CONDITIONS;
use crate::json::describe;
use crate::template::{Expression, Template};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    InProgress,
    /// Every resource is ready or skipped.
    Active,
    Error,
}

impl State {
    /// As in `status.state`.
    pub fn name(self) -> &'static str {
        match self {
            Self::InProgress => "IN_PROGRESS",
            Self::Active => "ACTIVE",
            Self::Error => "ERROR",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Status {
    pub state: State,
    /// The definition's fields, with `state` and `conditions`.
    pub value: Json,
    /// The values that drew on a Secret or on a secret part of the spec.
    pub secret: Vec<FieldPath>,
    /// The fields and conditions that are left out because a resource lacks their data or is skipped.
    pub missing: Vec<(FieldPath, Pending)>,
    /// The expressions that failed. With any, the state is [`State::Error`].
    pub errors: Vec<Diagnostic>,
}

impl Evaluation {
    /// The status from what has been observed so far, ready or not.
    ///
    /// `previous` is the status of the last pass, or null. A condition keeps its `lastTransitionTime` from it
    /// while its status is the same, and else gets `now`, which is RFC 3339 text.
    pub fn status(&self, previous: &Json, now: &str) -> Status {
        let template = self.graph.definition().status();
        let (state, built_in) = self.built_in_conditions();
        let mut builder =
            Builder { secret: Vec::new(), missing: Vec::new(), errors: Vec::new(), is_complete: true };
        let mut value = builder.fields(self.scope(None), &template.fields, &FieldPath::default());
        let earlier = previous["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        builder.is_complete = true;
        let mut conditions = match &template.conditions[..] {
            [] => built_in,
            custom => {
                let mut instance = self.instance.clone();
                instance["status"] = json!({"conditions": built_in});
                builder.conditions(Scope { instance: &instance, ..self.scope(None) }, custom)
            }
        };
        conditions
            .iter_mut()
            .for_each(|it| stamp(it, earlier, now, &self.instance["metadata"]["generation"]));
        if !builder.is_complete {
            let is_gone = |old: &&Json| conditions.iter().all(|new| new["type"] != old["type"]);
            conditions.extend(earlier.iter().filter(is_gone).cloned().collect::<Vec<_>>());
        }
        let Builder { secret, missing, errors, .. } = builder;
        let state = if errors.is_empty() { state } else { State::Error };
        value.insert("state".to_owned(), state.name().into());
        value.insert("conditions".to_owned(), conditions.into());
        Status { state, value: value.into(), secret, missing, errors }
    }

    fn built_in_conditions(&self) -> (State, Vec<Json>) {
        let first =
            |progress| Some(self.resource(self.slots.iter().position(|it| it.progress == progress)?).id());
        let (state, status, reason, message) = match (first(Progress::Failed), first(Progress::Waiting)) {
            (Some(id), _) => (State::Error, "False", "NotReady", format!("`{id}` has failed")),
            (None, Some(id)) => (State::InProgress, "False", "NotReady", format!("`{id}` is not ready")),
            (None, None) => {
                (State::Active, "True", "AllResourcesReady", "every resource is ready".to_owned())
            }
        };
        let contents = [
            ("True", "Managed", ""),
            ("True", "Resolved", ""),
            (status, reason, message.as_str()),
            if state == State::Active { (status, "Ready", "") } else { (status, reason, message.as_str()) },
        ];
        let conditions = BUILT_IN_CONDITIONS.into_iter().zip(contents).map(|(name, (status, reason, message))| {
            json!({"type": name, "status": status, "reason": reason, "message": message})
        });
        (state, conditions.collect())
    }
}

struct Builder {
    secret: Vec<FieldPath>,
    missing: Vec<(FieldPath, Pending)>,
    errors: Vec<Diagnostic>,
    /// Whether every expression gave a value.
    is_complete: bool,
}

impl Builder {
    fn fields<'a>(
        &mut self,
        scope: Scope<'_>,
        fields: impl IntoIterator<Item = (&'a String, &'a Template)>,
        path: &FieldPath,
    ) -> Map<String, Json> {
        let present =
            |(key, field): (&String, _)| Some((key.clone(), self.value(scope, field, &path.key(key))?));
        fields.into_iter().filter_map(present).collect()
    }

    /// `None` for null, which the API server would drop, and for a map or list none of whose leaves has a value.
    fn value(&mut self, scope: Scope<'_>, template: &Template, path: &FieldPath) -> Option<Json> {
        match template {
            Template::Expression(expression) => {
                let value = self.evaluate(scope, expression, path)?;
                self.secret.extend(scope.is_secret(expression).then(|| path.clone()));
                Some(value)
            }
            Template::Map(fields) => {
                Some(self.fields(scope, fields, path)).filter(|it| !it.is_empty()).map(Json::Object)
            }
            Template::List(items) => {
                let mut values = Vec::new();
                for item in items {
                    values.extend(self.value(scope, item, &path.index(values.len())));
                }
                (!values.is_empty()).then_some(Json::Array(values))
            }
            Template::Scalar(_) | Template::Faulty => None,
        }
    }

    fn evaluate(&mut self, scope: Scope<'_>, expression: &Expression, path: &FieldPath) -> Option<Json> {
        let result = scope.evaluate(expression);
        self.is_complete &= result.is_ok();
        match result {
            Ok(value) => return value.filter(|value| !value.is_null()),
            Err(Halt::Pending(pending)) => self.missing.push((path.clone(), *pending)),
            Err(Halt::Unset(_)) => {}
            Err(Halt::Failed(error)) => self.errors.push(error),
        }
        None
    }

    fn refuse(&mut self, halt: Halt) {
        self.is_complete = false;
        self.errors.push(halt.into());
    }

    fn conditions(&mut self, scope: Scope<'_>, entries: &[Expression]) -> Vec<Json> {
        let path = FieldPath::from_keys(["conditions"]);
        let mut made = Vec::new();
        for entry in entries {
            let conditions = match self.evaluate(scope, entry, &path) {
                Some(Json::Array(conditions)) => conditions,
                single => single.into_iter().collect(),
            };
            match conditions.iter().find(|it| !(it["type"].is_string() && it["status"].is_string())) {
                Some(other) => self.refuse(Halt::wrong_result(entry, "conditions", describe(other))),
                // `runtime.condition` gives an empty condition for one that does not exist.
                None => {
                    made.extend(conditions.into_iter().filter(|it| it["type"] != "").map(|it| (entry, it)))
                }
            }
        }
        let mut counts: HashMap<Json, usize> = HashMap::new();
        made.iter().for_each(|(_, condition)| *counts.entry(condition["type"].clone()).or_default() += 1);
        let (unique, repeated): (Vec<_>, Vec<_>) =
            made.into_iter().partition(|(_, it)| counts[&it["type"]] == 1);
        if let Some((entry, _)) = repeated.last() {
            self.refuse(Halt::failed(&entry.place, Error::DuplicateCondition));
        }
        for (index, (entry, condition)) in unique.iter().enumerate() {
            let texts = ["reason", "message"]
                .into_iter()
                .filter(|&key| condition[key] != "" && scope.is_secret(entry));
            self.secret.extend(texts.map(|key| path.index(index).key(key)));
        }
        unique.into_iter().map(|(_, condition)| condition).collect()
    }
}

fn stamp(condition: &mut Json, earlier: &[Json], now: &str, generation: &Json) {
    let same =
        earlier.iter().find(|old| old["type"] == condition["type"] && old["status"] == condition["status"]);
    condition["lastTransitionTime"] =
        same.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(now).into();
    condition["observedGeneration"] = generation.clone();
    if let Json::Object(fields) = condition {
        fields.retain(|_, value| !value.is_null() && value != "");
    }
}

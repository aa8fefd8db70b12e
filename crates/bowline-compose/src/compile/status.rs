//! Checks the status of a definition, and infers its schema from the types of its expressions.

use bowline_cel::Type;
use serde_json::{Value as Json, json};

use super::check::Checker;
use crate::Definition;
use crate::template::Template;

/// Deeper parts of a type, and those past so many fields, are left open. This also ends recursive types.
const MAX_LEVELS: usize = 24;
const MAX_FIELDS: usize = 20_000;

pub(super) fn check(definition: &Definition, checker: &mut Checker<'_>) -> Json {
    let status = definition.status();
    for condition in &status.conditions {
        let found = checker.expression(condition);
        if ![Type::condition(), Type::Dyn].contains(&found.item().unwrap_or_else(|| found.clone())) {
            checker.wrong_result(condition, "`runtime.newCondition(...)` or a list of those", found);
        }
    }
    for expression in status.state.iter().flat_map(Template::expressions) {
        checker.expression(expression);
    }
    let mut inference = Inference { checker, fields: 0 };
    let mut schema =
        record(status.fields.iter().map(|(key, field)| (key.as_str(), inference.template(field))));
    let text = || json!({"type": "string"});
    let texts = ["type", "status", "reason", "message", "lastTransitionTime"].map(|name| (name, text()));
    let condition = record(texts.into_iter().chain([("observedGeneration", json!({"type": "integer"}))]));
    schema["properties"]["conditions"] = list(condition);
    schema["properties"]["state"] = text();
    schema
}

struct Inference<'c, 'a> {
    checker: &'c mut Checker<'a>,
    fields: usize,
}

impl Inference<'_, '_> {
    fn template(&mut self, template: &Template) -> Json {
        match template {
            Template::Expression(expression) => {
                let found = self.checker.expression(expression);
                self.schema(&found, 0)
            }
            Template::Map(fields) => {
                record(fields.iter().map(|(key, field)| (key.as_str(), self.template(field))))
            }
            Template::List(items) => {
                let mut schemas: Vec<Json> = items.iter().map(|item| self.template(item)).collect();
                schemas.dedup();
                list(if schemas.len() == 1 { schemas.remove(0) } else { anything() })
            }
            Template::Scalar(_) | Template::Faulty => anything(),
        }
    }

    fn schema(&mut self, found: &Type, level: usize) -> Json {
        self.fields += 1;
        match found.required() {
            Type::Bool => json!({"type": "boolean"}),
            Type::Int | Type::Uint => json!({"type": "integer"}),
            Type::Double => json!({"type": "number"}),
            Type::String | Type::Duration => json!({"type": "string"}),
            Type::Bytes => json!({"type": "string", "format": "byte"}),
            Type::Timestamp => json!({"type": "string", "format": "date-time"}),
            _ if level >= MAX_LEVELS || self.fields > MAX_FIELDS => anything(),
            Type::List(item, _) => list(self.schema(item, level + 1)),
            Type::Map(_, value) => {
                json!({"type": "object", "additionalProperties": self.schema(value, level + 1)})
            }
            Type::Object(object) => {
                let fields = object.field_names().filter_map(|name| Some((name, object.field(name)?)));
                let mut schema = record(fields.map(|(name, field)| (name, self.schema(&field, level + 1))));
                if object.is_open() {
                    schema["x-kubernetes-preserve-unknown-fields"] = true.into();
                }
                schema
            }
            _ => anything(),
        }
    }
}

fn record<'a>(fields: impl Iterator<Item = (&'a str, Json)>) -> Json {
    [("type", "object".into()), ("properties", fields.collect::<Json>())].into_iter().collect()
}

fn list(item: Json) -> Json {
    [("type", "array".into()), ("items", item)].into_iter().collect()
}

fn anything() -> Json {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

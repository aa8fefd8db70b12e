//! The keys of one block of a stack file, written from code.

use bowline_core::{Diagnostic, ErrorCode};
use serde::Serialize;
use serde_json::{Map, Value};

/// A value that cannot be written is remembered, so that a builder's methods need not each return a result.
#[derive(Clone, Default)]
pub(super) struct Keys {
    pub map: Map<String, Value>,
    pub problems: Vec<Diagnostic>,
}

impl Keys {
    /// Dots in `path` nest.
    pub fn set(&mut self, path: &str, value: impl Serialize) {
        let value = self.convert(path, value);
        *self.slot(path) = value;
    }

    pub fn push(&mut self, path: &str, value: impl Serialize) {
        let value = self.convert(path, value);
        match self.slot(path) {
            Value::Array(items) => items.push(value),
            other => *other = Value::Array(vec![value]),
        }
    }

    /// `key` is taken whole, dots and all.
    pub fn insert(&mut self, path: &str, key: String, value: impl Serialize) {
        let value = self.convert(path, value);
        *child(self.slot(path), &key) = value;
    }

    pub fn convert(&mut self, subject: &str, value: impl Serialize) -> Value {
        serde_json::to_value(value).unwrap_or_else(|cause| {
            self.problems.push(
                Diagnostic::coded(ErrorCode::InvalidStack, format!("`{subject}` cannot be written as YAML"))
                    .with_cause(cause),
            );
            Value::Null
        })
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        let mut steps = path.split('.');
        let first = self.map.entry(steps.next().unwrap_or_default()).or_insert(Value::Null);
        steps.fold(first, child)
    }
}

fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = Map::new().into();
    }
    &mut parent[key]
}

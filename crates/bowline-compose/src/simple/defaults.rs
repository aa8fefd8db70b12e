//! Defaulting, as the API server does it.

use bowline_core::{Limit, LimitExceeded, Limits};
use serde_json::Value as Json;

use super::field::{Field, Shape, number};
use crate::json::weight;

/// A null takes the field's default. Without one it is dropped from a map, and stays in a list.
pub(super) fn apply(field: &Field, value: &mut Json, limits: &Limits) -> Result<(), LimitExceeded> {
    Defaulter { limits, added: 0 }.fill(field, value)
}

struct Defaulter<'a> {
    limits: &'a Limits,
    /// Defaults that hold lists of defaulted items multiply.
    added: usize,
}

impl Defaulter<'_> {
    fn fill(&mut self, field: &Field, value: &mut Json) -> Result<(), LimitExceeded> {
        if let (Json::Null, Some(default)) = (&value, &field.default) {
            self.added += weight(default);
            self.limits.check(Limit::YamlBytes, self.added)?;
            value.clone_from(default);
        }
        match (&field.shape, value) {
            (Shape::List(item), Json::Array(items)) => {
                items.iter_mut().try_for_each(|it| self.fill(item, it))?
            }
            (Shape::Map(_) | Shape::Record(_), Json::Object(entries)) => {
                if let Shape::Record(fields) = &field.shape {
                    for (name, _) in fields.iter().filter(|(_, field)| field.default.is_some()) {
                        entries.entry(name).or_insert(Json::Null);
                    }
                }
                for (key, value) in entries.iter_mut() {
                    field.child(key).map_or(Ok(()), |child| self.fill(child, value))?;
                }
                entries.retain(|key, value| !value.is_null() || field.child(key).is_none());
            }
            (Shape::Integer | Shape::Float, value) if value.is_f64() => {
                *value = value.as_f64().map_or(Json::Null, number)
            }
            _ => {}
        }
        Ok(())
    }
}

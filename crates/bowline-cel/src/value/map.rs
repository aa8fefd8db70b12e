use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{CONTAINER_STEPS, Fault, Value, depth_above};
use crate::Type;
use crate::budget::Budget;

type JsonMap = serde_json::Map<String, Json>;

/// A key as it is compared: numbers are the same whatever their type.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Bool(bool),
    Number(i128),
    String(Arc<str>),
}

impl Key {
    /// `None` for a value that equals no key.
    pub fn of(value: &Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(number) => Self::Number((*number).into()),
            Value::Uint(number) => Self::Number((*number).into()),
            Value::Double(number) if number.fract() == 0.0 => Self::Number(*number as i128),
            Value::String(text) => Self::String(text.clone()),
            _ => return None,
        })
    }
}

/// Entries come in the order of their keys.
#[derive(Clone)]
pub struct Map<'a>(Rc<Content<'a>>);

enum Content<'a> {
    Json(&'a JsonMap, Type),
    /// Sorted, with the depth.
    Built(Vec<(Key, (Value<'a>, Value<'a>))>, usize),
}

impl<'a> Map<'a> {
    /// Of entries with the same key, the last one stays.
    pub fn new(entries: Vec<(Value<'a>, Value<'a>)>, budget: &Budget) -> Result<Self, Fault> {
        budget.spend(3 * entries.len() + CONTAINER_STEPS)?;
        let depth = depth_above(entries.iter().map(|(_, value)| value), budget)?;
        let mut sorted = BTreeMap::new();
        for entry in entries {
            budget.spend_bytes(entry.0.text_bytes())?;
            let key = Key::of(&entry.0).filter(|_| !matches!(entry.0, Value::Double(_)));
            sorted.insert(key.ok_or(Fault::Invalid("a key must be a string, an integer or a bool"))?, entry);
        }
        Ok(Self(Rc::new(Content::Built(sorted.into_iter().collect(), depth))))
    }

    pub(super) fn borrowed(entries: &'a JsonMap, shape: &Type) -> Self {
        Self(Rc::new(Content::Json(entries, shape.clone())))
    }

    pub(super) fn as_json(&self) -> Option<&'a JsonMap> {
        match &*self.0 {
            Content::Json(entries, _) => Some(entries),
            Content::Built(..) => None,
        }
    }

    pub(super) fn depth(&self) -> usize {
        match &*self.0 {
            Content::Json(..) => 0,
            Content::Built(_, depth) => *depth,
        }
    }

    pub fn len(&self) -> usize {
        match &*self.0 {
            Content::Json(entries, _) => entries.len(),
            Content::Built(entries, _) => entries.len(),
        }
    }

    pub fn get(&self, key: &Key, budget: &Budget) -> Result<Option<Value<'a>>, Fault> {
        match (&*self.0, key) {
            (Content::Json(entries, shape), Key::String(name)) => {
                let name = match shape {
                    Type::Object(object) => object.unescape(name),
                    _ => (**name).into(),
                };
                entries.get(&*name).map_or(Ok(None), |json| read_field(&name, json, shape, budget))
            }
            (Content::Json(..), _) => Ok(None),
            (Content::Built(entries, _), _) => {
                let place = entries.binary_search_by(|(known, _)| known.cmp(key));
                Ok(place.ok().map(|place| entries[place].1.1.clone()))
            }
        }
    }

    pub fn find(&self, key: &Value<'a>, budget: &Budget) -> Result<Option<Value<'a>>, Fault> {
        budget.spend_bytes(key.text_bytes())?;
        Key::of(key).map_or(Ok(None), |key| self.get(&key, budget))
    }

    pub fn field(&self, name: &str, budget: &Budget) -> Result<Option<Value<'a>>, Fault> {
        self.find(&Value::text(name), budget)
    }

    pub fn entries(&self, budget: &Budget) -> Result<Vec<(Value<'a>, Value<'a>)>, Fault> {
        budget.spend(2 * self.len())?;
        match &*self.0 {
            Content::Built(entries, _) => Ok(entries.iter().map(|(_, entry)| entry.clone()).collect()),
            Content::Json(entries, shape) => {
                // Any crate in the build may turn on serde_json's `preserve_order`.
                let sorted: BTreeMap<_, _> = entries.iter().collect();
                let mut read = Vec::with_capacity(sorted.len());
                for (name, json) in sorted {
                    budget.spend_bytes(name.len())?;
                    let value = read_field(name, json, shape, budget)?;
                    read.extend(value.map(|value| (Value::text(name.as_str()), value)));
                }
                Ok(read)
            }
        }
    }

    pub(super) fn equals(&self, other: &Self, budget: &Budget) -> Result<bool, Fault> {
        let entries = self.entries(budget)?;
        if entries.len() != other.entries(budget)?.len() {
            return Ok(false);
        }
        for (key, value) in entries {
            if !other.find(&key, budget)?.map_or(Ok(false), |found| value.equals(&found, budget))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// To Kubernetes, a field of an object that is null is not set.
fn hides_null(shape: &Type) -> bool {
    matches!(shape, Type::Object(object) if object.lists_fields())
}

fn read_field<'a>(
    name: &str,
    json: &'a Json,
    shape: &Type,
    budget: &Budget,
) -> Result<Option<Value<'a>>, Fault> {
    if json.is_null() && hides_null(shape) {
        return Ok(None);
    }
    Value::read(json, &shape.field(name).unwrap_or(Type::Dyn), budget).map(Some)
}

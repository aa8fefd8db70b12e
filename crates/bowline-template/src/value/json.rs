//! Conversions between template values and `serde_json` trees.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnose, ErrorCode, LimitExceeded, Limits};
use serde_json::Value as Json;

use super::{JsonForm, Map, Value, descend, with_stack};

#[derive(Debug, thiserror::Error)]
pub enum NotJson {
    #[error("JSON has no form for the number {0}")]
    Number(f64),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl Diagnose for NotJson {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Number(..) => ErrorCode::InvalidValues,
            Self::Limit(..) => ErrorCode::LimitExceeded,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Number(_) => None,
            Self::Limit(limit) => limit.hint(),
        }
    }
}

/// A number held as an integer becomes an `int64`, and one held as a float a `float64`.
impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Nil,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int64)
            }
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::List(with_stack(|| items.iter().map(Self::from).collect())),
            Json::Object(members) => Self::Map(members.into()),
        }
    }
}

impl From<&serde_json::Map<String, Json>> for Map {
    fn from(members: &serde_json::Map<String, Json>) -> Self {
        with_stack(|| members.iter().map(|(key, value)| (key.as_str(), value)).collect())
    }
}

impl Value {
    /// The value as a tree in which integers stay integers and floats stay floats.
    pub fn to_json(&self, limits: &Limits) -> Result<Json, NotJson> {
        to_json(self, limits, 0)
    }
}

fn to_json(value: &Value, limits: &Limits, depth: usize) -> Result<Json, NotJson> {
    let child = |value: &Value| descend(limits, depth + 1, || to_json(value, limits, depth + 1));
    let member = |key: String, value: &Value| child(value).map(|value| (key, value));
    Ok(match value {
        Value::Nil => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(number) | Value::Int64(number) => (*number).into(),
        Value::Uint8(number) => (*number).into(),
        Value::Uint64(number) => (*number).into(),
        Value::Float(number) if number.is_finite() => (*number).into(),
        Value::Float(number) => return Err(NotJson::Number(*number)),
        Value::String(text) => text.to_text().into(),
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Value::List(list) if list.is_nil() => Json::Null,
        Value::List(list) => list.iter().map(child).collect::<Result<_, _>>()?,
        Value::Map(map) if map.is_nil() => Json::Null,
        Value::Map(map) => map
            .entries()
            .iter()
            .map(|(key, value)| member(key.to_string(), value))
            .collect::<Result<_, _>>()?,
        Value::Object(object) => match object.json() {
            JsonForm::Value(value) => child(&value)?,
            JsonForm::Fields(fields) => {
                fields.iter().map(|(key, value)| member((*key).into(), value)).collect::<Result<_, _>>()?
            }
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_and_floats_stay_apart_both_ways() {
        let json = serde_json::json!({"i": 3, "f": 3.0, "l": [null, "é", true, {}]});
        let value = Value::from(&json);
        let type_of = |key| value.as_map().unwrap().get(key).unwrap().type_name();
        assert_eq!([type_of("i"), type_of("f")], ["int64", "float64"]);
        assert_eq!(value.to_json(&Limits::default()).unwrap(), json);
    }
}

//! Values from and to JSON, as kro converts them.

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use super::time::{duration_text, parse_schema_duration};
use super::{Fault, List, Map, Outcome, Timestamp, Value};
use crate::Type;
use crate::budget::{Budget, descend};

/// A JSON object takes the memory of this many items even with a single entry.
const OBJECT_STEPS: usize = 16;

/// Padding and line breaks are optional.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const DECODER: GeneralPurpose = GeneralPurpose::new(&STANDARD, LENIENT);
    DECODER.decode(text.replace(['\r', '\n'], "")).ok()
}

impl<'a> Value<'a> {
    /// The value that `json` stands for where the schema gives it the type `shape`.
    pub fn read(json: &'a Json, shape: &Type, budget: &Budget) -> Outcome<'a> {
        Ok(match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                let double = number.as_f64().unwrap_or(f64::NAN);
                let integer = match shape {
                    Type::Double => None,
                    Type::Int => number.as_i64().or(whole(double)),
                    _ => number.as_i64(),
                };
                integer.map_or(Self::Double(double), Self::Int)
            }
            Json::String(text) => {
                budget.spend_bytes(text.len())?;
                Self::read_text(text, shape)
                    .ok_or(Fault::Invalid("the data does not have the format of its schema"))?
            }
            Json::Array(items) => Self::List(List::borrowed(items, shape)),
            Json::Object(entries) => Self::Map(Map::borrowed(entries, shape)),
        })
    }

    fn read_text(text: &str, shape: &Type) -> Option<Self> {
        Some(match shape {
            Type::Bytes => Self::Bytes(decode_base64(text)?.into()),
            Type::Timestamp => Self::Timestamp(Timestamp::parse_schema(text)?),
            Type::Duration => Self::Duration(parse_schema_duration(text)?),
            _ => Self::text(text),
        })
    }

    /// The value for a field of an object, or `None` for `omit()`.
    pub fn to_json(&self, budget: &Budget) -> Result<Option<Json>, Fault> {
        Writer { budget, is_strict: true }.value(self)
    }

    /// The value for JSON text, which may also hold bytes and any unsigned integer.
    pub fn to_json_leniently(&self, budget: &Budget) -> Result<Option<Json>, Fault> {
        Writer { budget, is_strict: false }.value(self)
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

struct Writer<'a> {
    budget: &'a Budget,
    is_strict: bool,
}

impl Writer<'_> {
    fn value(&self, value: &Value<'_>) -> Result<Option<Json>, Fault> {
        self.budget.spend(1)?;
        self.budget.spend_bytes(value.text_bytes())?;
        Ok(Some(match value {
            Value::Omit => return Ok(None),
            Value::Optional(Some(content)) => return descend(|| self.value(content)),
            Value::Null | Value::Optional(None) => Json::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(number) => (*number).into(),
            Value::Uint(number) if !self.is_strict || i64::try_from(*number).is_ok() => (*number).into(),
            // Go writes 2.0 as `2`, which an integer field accepts.
            Value::Double(number) if number.is_finite() => {
                whole(*number).map_or((*number).into(), Json::from)
            }
            Value::String(text) => (**text).into(),
            Value::Bytes(bytes) if !self.is_strict => BASE64_STANDARD.encode(bytes).into(),
            Value::Timestamp(time) => time.to_kubernetes().into(),
            Value::Duration(nanos) => duration_text(*nanos).into(),
            Value::List(list) => descend(|| self.list(list))?,
            Value::Map(map) => descend(|| self.map(map))?,
            _ => return Err(Fault::NotJson(value.type_name())),
        }))
    }

    fn list(&self, list: &List<'_>) -> Result<Json, Fault> {
        list.iter(self.budget)
            .filter_map(|item| item.and_then(|item| self.value(&item)).transpose())
            .collect()
    }

    fn map(&self, map: &Map<'_>) -> Result<Json, Fault> {
        // A map from an object goes out as it came in: the data of a Secret stays encoded.
        if let Some(entries) = map.as_json() {
            return self.pay_for_object(entries).map(|()| entries.clone().into());
        }
        self.budget.spend(OBJECT_STEPS)?;
        let mut object = serde_json::Map::new();
        for (key, value) in map.entries(self.budget)? {
            let Value::String(key) = key else {
                return Err(Fault::Invalid("the keys of a map must be strings"));
            };
            self.budget.spend_bytes(key.len())?;
            object.extend(self.value(&value)?.map(|json| (key.to_string(), json)));
        }
        Ok(object.into())
    }

    fn pay_for_object(&self, entries: &serde_json::Map<String, Json>) -> Result<(), Fault> {
        self.budget.spend(OBJECT_STEPS)?;
        self.budget.spend_bytes(entries.keys().map(String::len).sum())?;
        entries.values().try_for_each(|json| self.pay_for(json))
    }

    fn pay_for(&self, json: &Json) -> Result<(), Fault> {
        self.budget.spend(1)?;
        match json {
            Json::String(text) => Ok(self.budget.spend_bytes(text.len())?),
            Json::Array(items) => descend(|| items.iter().try_for_each(|item| self.pay_for(item))),
            Json::Object(entries) => descend(|| self.pay_for_object(entries)),
            _ => Ok(()),
        }
    }
}

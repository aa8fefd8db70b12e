//! Values from and to JSON, as kro converts them.

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use super::time::{duration_text, parse_schema_duration, seconds_text};
use super::{Fault, List, Map, Outcome, Timestamp, Value};
use crate::Type;
use crate::budget::{Budget, descend};

/// A JSON object takes the memory of this many items even with a single entry.
const OBJECT_STEPS: usize = 16;

/// The greatest integer below which every integer is a double.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// kro has three ways to make JSON of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A result, which goes into a field of an object.
    Field,
    /// `json.marshal`, which also takes bytes and any unsigned integer.
    Marshal,
    /// `json.encode`, which follows the JSON form of protocol buffers.
    Protobuf,
}

/// Padding and line breaks are optional.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const DECODER: GeneralPurpose = GeneralPurpose::new(&STANDARD, LENIENT);
    let text = text.replace(['\r', '\n'], "");
    DECODER.decode(&text).ok().filter(|_| !text.ends_with('=') || text.len().is_multiple_of(4))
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

    /// `None` for `omit()`.
    pub fn to_json(&self, dialect: Dialect, budget: &Budget) -> Result<Option<Json>, Fault> {
        Writer { dialect, budget }.value(self)
    }
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

struct Writer<'a> {
    budget: &'a Budget,
    dialect: Dialect,
}

impl Writer<'_> {
    fn value(&self, value: &Value<'_>) -> Result<Option<Json>, Fault> {
        self.budget.spend(1)?;
        self.budget.spend_bytes(value.text_bytes())?;
        Ok(Some(match value {
            Value::Omit => return Ok(None),
            Value::Optional(Some(content)) => return descend(|| self.value(content)),
            Value::List(list) => descend(|| self.list(list))?,
            Value::Map(map) => descend(|| self.map(map))?,
            _ => self.scalar(value).ok_or(Fault::NotJson(value.type_name()))?,
        }))
    }

    fn scalar(&self, value: &Value<'_>) -> Option<Json> {
        use Dialect::{Field, Marshal, Protobuf};
        Some(match (self.dialect, value) {
            (Protobuf, Value::Int(number)) if number.unsigned_abs() > MAX_SAFE_INTEGER => {
                number.to_string().into()
            }
            (Protobuf, Value::Uint(number)) if *number > MAX_SAFE_INTEGER => number.to_string().into(),
            (Protobuf, Value::Timestamp(time)) => time.to_string().into(),
            (Protobuf, Value::Duration(nanos)) => seconds_text(*nanos).into(),
            (Field, Value::Uint(number)) => i64::try_from(*number).ok()?.into(),
            // Go writes 2.0 as `2`, which an integer field accepts.
            (Field, Value::Double(number)) if let Some(integer) = whole(*number) => integer.into(),
            (Marshal | Protobuf, Value::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
            (_, Value::Null) | (Field | Marshal, Value::Optional(None)) => Json::Null,
            (_, Value::Bool(value)) => (*value).into(),
            (_, Value::Int(number)) => (*number).into(),
            (_, Value::Uint(number)) => (*number).into(),
            (_, Value::Double(number)) => serde_json::Number::from_f64(*number)?.into(),
            (_, Value::String(text)) => (**text).into(),
            (_, Value::Timestamp(time)) => time.to_kubernetes().into(),
            (_, Value::Duration(nanos)) => duration_text(*nanos).into(),
            _ => return None,
        })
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

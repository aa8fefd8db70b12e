//! Base64, hashes and JSON text.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bowline_template::json::{self, Style};
use md5::Md5;
use serde_json::Value as Json;
use sha2::{Digest as _, Sha256};

use super::{Table, run};
use crate::budget::{Budget, descend};
use crate::value::Value::{Bytes, String};
use crate::value::{Fault, Map, Outcome, Value, decode_base64};

pub const TABLE: Table = &[
    (
        &["base64.encode(bytes) -> string"],
        run!([Bytes(bytes)] => Ok(Value::text(BASE64_STANDARD.encode(bytes)))),
    ),
    (
        &["base64.decode(string) -> bytes"],
        run!([String(text)] => Ok(bytes(&decode_base64(text).ok_or(Fault::Invalid("the text is not base64"))?))),
    ),
    (&["hash.sha256(string) -> bytes"], run!([String(text)] => Ok(bytes(&Sha256::digest(text.as_bytes()))))),
    (&["hash.md5(string) -> bytes"], run!([String(text)] => Ok(bytes(&Md5::digest(text.as_bytes()))))),
    (&["hash.fnv64a(string) -> bytes"], run!([String(text)] => Ok(bytes(&fnv64a(text).to_be_bytes())))),
    (&["json.marshal(dyn) -> string"], run!(|budget| [value] => write(value, Style::Compact, budget))),
    (&["json.encode(dyn) -> string"], run!(|budget| [value] => write(value, Style::Compact, budget))),
    (&["json.unmarshal(string) -> dyn"], run!(|budget| [String(text)] => read(text, budget))),
];

fn bytes<'a>(content: &[u8]) -> Value<'a> {
    Bytes(content.into())
}

fn fnv64a(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn write<'a>(value: &Value<'a>, style: Style, budget: &Budget) -> Outcome<'a> {
    let tree = value.to_json_leniently(budget)?.ok_or(Fault::NotJson(value.type_name()))?;
    let text = json::to_string(&(&tree).into(), style, &budget.limits);
    let text = text.or(Err(Fault::Invalid("the value is too large or too deep for JSON")))?;
    budget.spend_bytes(text.len())?;
    Ok(Value::text(text))
}

fn read<'a>(text: &str, budget: &Budget) -> Outcome<'a> {
    // Dense text grows a hundredfold as a tree, before any of that can be counted.
    budget.spend(text.len())?;
    adopt(serde_json::from_str(text).or(Err(Fault::Invalid("the text is not JSON")))?, budget)
}

/// As in Go, every number becomes a double.
fn adopt<'a>(json: Json, budget: &Budget) -> Outcome<'a> {
    descend(|| match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(value) => Ok(Value::Bool(value)),
        Json::Number(number) => Ok(Value::Double(number.as_f64().unwrap_or(f64::NAN))),
        Json::String(text) => Ok(Value::text(text)),
        Json::Array(items) => {
            Value::list(items.into_iter().map(|item| adopt(item, budget)).collect::<Result<_, _>>()?, budget)
        }
        Json::Object(entries) => {
            let entries =
                entries.into_iter().map(|(key, value)| Ok((Value::text(key), adopt(value, budget)?)));
            Map::new(entries.collect::<Result<_, Fault>>()?, budget).map(Value::Map)
        }
    })
}

//! Base64, hashes and JSON text.

use std::io;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bowline_template::format::{Notation, format_float};
use md5::Md5;
use serde::Serialize as _;
use serde_json::Value as Json;
use serde_json::ser::{Formatter, Serializer};
use sha2::{Digest as _, Sha256};

use super::{Table, run};
use crate::budget::{Budget, descend};
use crate::value::Value::{Bytes, String};
use crate::value::{Dialect, Fault, Map, Outcome, Value, decode_base64};

const NOT_BASE64: Fault = Fault::Invalid("the text is not base64");

pub const TABLE: Table = &[
    (
        &["base64.encode(bytes) -> string"],
        run!([Bytes(bytes)] => Ok(Value::text(BASE64_STANDARD.encode(bytes)))),
    ),
    (
        &["base64.decode(string) -> bytes"],
        run!([String(text)] => Ok(bytes(&decode_base64(text).ok_or(NOT_BASE64)?))),
    ),
    (&["hash.sha256(string) -> bytes"], run!([String(text)] => Ok(bytes(&Sha256::digest(text.as_bytes()))))),
    (&["hash.md5(string) -> bytes"], run!([String(text)] => Ok(bytes(&Md5::digest(text.as_bytes()))))),
    (&["hash.fnv64a(string) -> bytes"], run!([String(text)] => Ok(bytes(&fnv64a(text).to_be_bytes())))),
    (&["json.marshal(dyn) -> string"], run!(|budget| [value] => write(value, Dialect::Marshal, budget))),
    (&["json.encode(dyn) -> string"], run!(|budget| [value] => write(value, Dialect::Protobuf, budget))),
    (&["json.unmarshal(string) -> dyn"], run!(|budget| [String(text)] => read(text, budget))),
];

fn bytes<'a>(content: &[u8]) -> Value<'a> {
    Bytes(content.into())
}

fn fnv64a(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn write<'a>(value: &Value<'a>, dialect: Dialect, budget: &Budget) -> Outcome<'a> {
    let no_json = Fault::NotJson(value.type_name());
    let mut tree = value.to_json(dialect, budget)?.ok_or(no_json)?;
    tree.sort_all_objects();
    let mut text = Vec::new();
    tree.serialize(&mut Serializer::with_formatter(&mut text, GoFormatter)).or(Err(no_json))?;
    budget.spend_bytes(text.len())?;
    str::from_utf8(&text).map(Value::text).or(Err(no_json))
}

/// Writes numbers and strings as Go does, so that hashes of the text agree with kro's.
struct GoFormatter;

impl Formatter for GoFormatter {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
        let is_plain = number == 0.0 || (1e-6..1e21).contains(&number.abs());
        let text = format_float(number, if is_plain { Notation::Fixed } else { Notation::Exponent }, None);
        writer.write_all(text.replace("e-0", "e-").as_bytes())
    }

    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (start, unsafe_in_html) in
            fragment.char_indices().filter(|(_, c)| "<>&\u{2028}\u{2029}".contains(*c))
        {
            write!(writer, "{}\\u{:04x}", &fragment[written..start], u32::from(unsafe_in_html))?;
            written = start + unsafe_in_html.len_utf8();
        }
        writer.write_all(&fragment.as_bytes()[written..])
    }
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

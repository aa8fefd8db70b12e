use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};
use bowline_core::text;

use super::moment;
use crate::value::{List, ListType, Map, Value};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("toml: line {line}: {message}")]
pub(crate) struct ReadError {
    line: usize,
    message: String,
}

/// Reads a document. The parser has a small limit of its own on nesting.
pub(crate) fn read(bytes: &[u8]) -> Result<Map, ReadError> {
    let source = text::decode(bytes)
        .map_err(|error| ReadError { line: error.line, message: "invalid UTF-8".into() })?;
    let source = Source(&source);
    let table = DeTable::parse(source.0)
        .map_err(|error| source.error(error.span().map_or(0, |span| span.start), error.message()))?;
    source.table(table.get_ref())
}

struct Source<'a>(&'a str);

impl Source<'_> {
    fn error(&self, offset: usize, message: &str) -> ReadError {
        let line = 1 + self.0.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        ReadError { line, message: message.to_owned() }
    }

    fn table(&self, table: &DeTable) -> Result<Map, ReadError> {
        table.iter().map(|(key, value)| Ok((key.get_ref().as_bytes(), self.value(value)?))).collect()
    }

    fn value(&self, value: &Spanned<DeValue>) -> Result<Value, ReadError> {
        let out_of_range = || self.error(value.span().start, "the value is out of range");
        Ok(match value.get_ref() {
            DeValue::String(text) => text.as_bytes().into(),
            DeValue::Boolean(value) => (*value).into(),
            DeValue::Integer(number) => Value::Int64(
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?,
            ),
            DeValue::Float(number) => {
                let fits = |parsed: &f64| !parsed.is_infinite() || number.as_str().ends_with("inf");
                number.as_str().parse().ok().filter(fits).ok_or_else(out_of_range)?.into()
            }
            DeValue::Datetime(time) => {
                Value::object(moment::parse(&time.to_string()).ok_or_else(out_of_range)?)
            }
            DeValue::Table(table) => self.table(table)?.into(),
            DeValue::Array(items) => {
                let go_type = match items.first() {
                    Some(first) if self.has_header(first) => ListType::Other("[]map[string]interface {}"),
                    _ => ListType::Any,
                };
                List::new(go_type, items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
                    .into()
            }
        })
    }

    /// Whether the item is a table that was opened with `[[name]]`.
    fn has_header(&self, item: &Spanned<DeValue>) -> bool {
        item.get_ref().is_table() && self.0.get(item.span()).is_some_and(|text| text.starts_with("[["))
    }
}

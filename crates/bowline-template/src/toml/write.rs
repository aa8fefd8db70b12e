use bowline_core::Limits;

use super::moment;
use crate::encode::{Budget, EncodeError, Encoded, Reflected, reflect, write_escape};
use crate::format::{Notation, format_float};
use crate::value::{List, Str, Value, descend};

/// The value as Helm writes it: a table as a document, anything else as it would stand after a `=`.
///
/// Bytes that are not UTF-8 pass through. Nil entries are left out.
pub(crate) fn write(value: &Value, limits: &Limits) -> Encoded<Vec<u8>> {
    let mut writer = Writer { out: Vec::new(), budget: Budget::new(limits) };
    match Item::of(value) {
        Item::Table(entries) => writer.table(&entries, &mut Vec::new())?,
        Item::Array(items) if holds_tables(&items) => {
            return Err(unsupported("top-level values must be Go maps or structs"));
        }
        Item::Nil if value.as_list().is_some() => writer.put("[]"),
        Item::Nil => {}
        item => writer.inline(item, 0)?,
    }
    Ok(writer.out)
}

fn unsupported(message: &str) -> EncodeError {
    EncodeError::Unsupported(format!("toml: {message}"))
}

/// One level of a value, in TOML's terms.
enum Item {
    Nil,
    /// A boolean, a number or a time.
    Bare(String),
    Text(Str),
    Array(List),
    Table(Vec<(Str, Value)>),
}

impl Item {
    fn of(value: &Value) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::List(list) if list.is_nil() => Self::Nil,
            Value::Map(map) if map.is_nil() => Self::Nil,
            Value::Bool(value) => Self::Bare(value.to_string()),
            Value::Int(number) | Value::Int64(number) => Self::Bare(number.to_string()),
            Value::Uint8(number) => Self::Bare(number.to_string()),
            Value::Uint64(number) => Self::Bare(number.to_string()),
            Value::Float(number) => Self::Bare(float_text(*number)),
            Value::String(text) => Self::Text(text.clone()),
            Value::Bytes(_) | Value::List(_) => value.to_list().map_or(Self::Nil, Self::Array),
            Value::Map(map) => Self::Table(map.snapshot()),
            Value::Object(object) => match reflect(&**object) {
                Reflected::Time(time) => Self::Bare(moment::format(time)),
                Reflected::Value(value) => Self::of(&value),
                Reflected::Struct(fields) => {
                    Self::Table(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
                }
            },
        }
    }
}

fn is_table(value: &Value) -> bool {
    match value {
        Value::Map(map) => !map.is_nil(),
        Value::Object(_) => matches!(Item::of(value), Item::Table(_)),
        _ => false,
    }
}

fn holds_tables(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(is_table)
}

/// The entries with those that get a header of their own last.
fn in_writing_order(entries: &[(Str, Value)]) -> Vec<&(Str, Value)> {
    let has_header = |value: &Value| {
        is_table(value) || value.underlying().as_list().is_some_and(|items| holds_tables(items))
    };
    let (tables, mut others): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, value)| has_header(value));
    others.extend(tables);
    others
}

fn float_text(number: f64) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if !number.is_finite() {
        return [sign, if number.is_nan() { "nan" } else { "inf" }].concat();
    }
    let text = format_float(number, Notation::General, None);
    if text.contains(['.', 'e']) { text } else { text + ".0" }
}

struct Writer<'a> {
    out: Vec<u8>,
    budget: Budget<'a>,
}

impl Writer<'_> {
    fn item(&mut self, value: &Value) -> Encoded<Item> {
        self.budget.value(self.out.len())?;
        Ok(Item::of(value))
    }

    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn table(&mut self, entries: &[(Str, Value)], path: &mut Vec<Str>) -> Encoded {
        descend(self.budget.limits, path.len() + 1, || {
            in_writing_order(entries).into_iter().try_for_each(|(key, value)| {
                path.push(key.clone());
                let item = self.item(value)?;
                self.entry(key, item, path)?;
                path.pop();
                Ok(())
            })
        })
    }

    /// `path` ends with `key`.
    fn entry(&mut self, key: &[u8], item: Item, path: &mut Vec<Str>) -> Encoded {
        match item {
            Item::Nil => {}
            Item::Table(entries) => {
                self.header(["[", "]\n"], path, path.len() == 1)?;
                self.table(&entries, path)?;
            }
            Item::Array(tables) if holds_tables(&tables) => {
                for table in tables.iter() {
                    if let Item::Table(entries) = self.item(table)? {
                        self.header(["[[", "]]\n"], path, true)?;
                        self.table(&entries, path)?;
                    }
                }
            }
            item => {
                self.indent(path);
                self.pair(key, item, path.len())?;
                self.put("\n");
            }
        }
        Ok(())
    }

    fn header(&mut self, [opening, closing]: [&str; 2], path: &[Str], set_apart: bool) -> Encoded {
        if set_apart && !self.out.is_empty() {
            self.put("\n");
        }
        self.indent(path);
        for (index, key) in path.iter().enumerate() {
            self.put(if index == 0 { opening } else { "." });
            self.key(key)?;
        }
        self.put(closing);
        Ok(())
    }

    fn indent(&mut self, path: &[Str]) {
        (1..path.len()).for_each(|_| self.put("  "));
    }

    fn pair(&mut self, key: &[u8], item: Item, depth: usize) -> Encoded {
        self.key(key)?;
        self.put(" = ");
        self.inline(item, depth)
    }

    fn inline(&mut self, item: Item, depth: usize) -> Encoded {
        match item {
            Item::Nil => return Err(unsupported("cannot encode array with nil element")),
            Item::Bare(text) => self.put(&text),
            Item::Text(text) => self.quoted(&text)?,
            Item::Array(items) => descend(self.budget.limits, depth + 1, || self.array(&items, depth + 1))?,
            Item::Table(entries) => {
                descend(self.budget.limits, depth + 1, || self.inline_table(&entries, depth + 1))?;
            }
        }
        Ok(())
    }

    fn array(&mut self, items: &[Value], depth: usize) -> Encoded {
        self.put("[");
        for (index, item) in items.iter().enumerate() {
            self.put(if index == 0 { "" } else { ", " });
            let item = self.item(item)?;
            self.inline(item, depth)?;
        }
        self.put("]");
        Ok(())
    }

    /// As in Helm, a comma is left over when the last entry is nil.
    fn inline_table(&mut self, entries: &[(Str, Value)], depth: usize) -> Encoded {
        self.put("{");
        for (index, (key, value)) in in_writing_order(entries).into_iter().enumerate() {
            match self.item(value)? {
                Item::Nil => {}
                item => {
                    self.pair(key, item, depth)?;
                    self.put(if index + 1 < entries.len() { ", " } else { "" });
                }
            }
        }
        self.put("}");
        Ok(())
    }

    fn key(&mut self, key: &[u8]) -> Encoded {
        self.budget.text(self.out.len(), key)?;
        if !key.is_empty()
            && key.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
        {
            self.out.extend_from_slice(key);
            Ok(())
        } else {
            self.quoted(key)
        }
    }

    fn quoted(&mut self, text: &[u8]) -> Encoded {
        self.budget.text(self.out.len(), text)?;
        self.put("\"");
        let mut escape = String::new();
        for &byte in text {
            if byte.is_ascii_control() || matches!(byte, b'"' | b'\\') {
                escape.clear();
                write_escape(&mut escape, byte.into());
                self.put(&escape);
            } else {
                self.out.push(byte);
            }
        }
        self.put("\"");
        Ok(())
    }
}

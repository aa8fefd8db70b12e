use std::fmt::Write as _;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Limits;

use crate::encode::{Budget, EncodeError, Encoded, write_escape};
use crate::format::{Notation, format_float};
use crate::value::{JsonForm, Value, descend};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `json.Marshal`: no white space, with `<`, `>` and `&` escaped.
    Compact,
    /// The same, indented by two spaces.
    Indented,
    /// Compact, with `<`, `>` and `&` left alone.
    Raw,
}

/// The value as Go writes it, with keys in byte order. A `serde_json` tree converts with `Value::from`.
pub fn to_string(value: &Value, style: Style, limits: &Limits) -> Result<String, EncodeError> {
    let mut writer = Writer { out: String::new(), style, budget: Budget::new(limits) };
    writer.value(value, 0)?;
    Ok(writer.out)
}

/// The text as a JSON string.
pub(crate) fn quoted(text: &[u8]) -> String {
    let mut out = String::new();
    write_string(&mut out, text, Style::Compact);
    out
}

pub(crate) fn check_finite(number: f64) -> Encoded {
    if number.is_finite() {
        return Ok(());
    }
    let name = format_float(number, Notation::General, None);
    Err(EncodeError::Unsupported(format!("json: unsupported value: {name}")))
}

struct Writer<'a> {
    out: String,
    style: Style,
    budget: Budget<'a>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Encoded {
        self.budget.value(self.out.len())?;
        match value {
            Value::Nil => self.out.push_str("null"),
            Value::List(list) if list.is_nil() => self.out.push_str("null"),
            Value::Map(map) if map.is_nil() => self.out.push_str("null"),
            Value::Bool(value) => self.display(value),
            Value::Int(number) | Value::Int64(number) => self.display(number),
            Value::Uint8(number) => self.display(number),
            Value::Uint64(number) => self.display(number),
            Value::Float(number) => self.float(*number)?,
            Value::String(text) => self.string(text)?,
            Value::Bytes(bytes) => self.out.extend(["\"", &BASE64_STANDARD.encode(bytes), "\""]),
            Value::List(list) => self.collection(['[', ']'], list.iter().map(|item| (None, item)), depth)?,
            Value::Map(map) => {
                let entries = map.entries();
                self.collection(['{', '}'], entries.iter().map(|(key, value)| (Some(&**key), value)), depth)?;
            }
            Value::Object(object) => match object.json() {
                JsonForm::Value(value) => self.value(&value, depth)?,
                JsonForm::Fields(fields) => {
                    let members = fields.iter().map(|(name, value)| (Some(name.as_bytes()), value));
                    self.collection(['{', '}'], members, depth)?;
                }
            },
        }
        Ok(())
    }

    fn collection<'v>(
        &mut self,
        [opening, closing]: [char; 2],
        members: impl Iterator<Item = (Option<&'v [u8]>, &'v Value)>,
        depth: usize,
    ) -> Encoded {
        descend(self.budget.limits, depth + 1, || {
            self.out.push(opening);
            let start = self.out.len();
            for (key, value) in members {
                if self.out.len() > start {
                    self.out.push(',');
                }
                self.new_line(depth + 1);
                if let Some(key) = key {
                    self.string(key)?;
                    self.out.push_str(if self.style == Style::Indented { ": " } else { ":" });
                }
                self.value(value, depth + 1)?;
            }
            if self.out.len() > start {
                self.new_line(depth);
            }
            self.out.push(closing);
            Ok(())
        })
    }

    fn string(&mut self, text: &[u8]) -> Encoded {
        self.budget.text(self.out.len(), text)?;
        write_string(&mut self.out, text, self.style);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Indented {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn float(&mut self, number: f64) -> Encoded {
        check_finite(number)?;
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            self.out.push_str(&format_float(number, Notation::Fixed, None));
        } else {
            self.out.push_str(&format_float(number, Notation::Exponent, None).replace("e-0", "e-"));
        }
        Ok(())
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{value}");
    }
}

fn write_string(out: &mut String, text: &[u8], style: Style) {
    let needs_escape = |character: char| match character {
        ..' ' | '"' | '\\' | '\u{2028}' | '\u{2029}' => true,
        '<' | '>' | '&' => style != Style::Raw,
        _ => false,
    };
    out.push('"');
    for chunk in text.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some((at, character)) = rest.char_indices().find(|&(_, character)| needs_escape(character))
        {
            out.push_str(&rest[..at]);
            write_escape(out, character);
            rest = &rest[at + character.len_utf8()..];
        }
        out.push_str(rest);
        out.extend(chunk.invalid().iter().map(|_| "\\ufffd"));
    }
    out.push('"');
}

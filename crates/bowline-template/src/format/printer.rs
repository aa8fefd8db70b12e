//! Applies one `printf` directive to a value and to all that it contains.

use bowline_core::{Limit, LimitExceeded, Limits};

use super::scalar::Spec;
use crate::value::{Map, Object, Value, descend};

type Printed = Result<(), LimitExceeded>;

/// The most that one byte of a string can turn into, under `% #x`.
const LONGEST_ESCAPE: usize = " 0xff".len();

pub(super) struct Printer<'a> {
    out: &'a mut Vec<u8>,
    spec: Spec,
    limits: &'a Limits,
    depth: usize,
    /// The items of lists and maps so far. A small value can hold one list a great many times over.
    items_seen: usize,
    /// Inside a `%!d(…)` marker, Go does not call `String` methods.
    in_marker: bool,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut Vec<u8>, spec: Spec, limits: &'a Limits) -> Self {
        Self { out, spec, limits, depth: 0, items_seen: 0, in_marker: false }
    }

    /// Prints an argument of `printf`.
    pub fn operand(&mut self, value: &Value) -> Printed {
        match (value, self.spec.verb) {
            (Value::Nil, 'v' | 'T') => self.spec.pad(self.out, b"<nil>"),
            (_, 'T') => _ = self.spec.with_verb('s').string(self.out, value.type_name().as_bytes()),
            (Value::Nil, _) | (_, 'p' | 'w') => return self.wrong_verb(value),
            (Value::Bytes(bytes), 'v') if self.spec.go_syntax => return self.bytes("[]byte", bytes),
            _ => return self.value(value),
        }
        Ok(())
    }

    fn value(&mut self, value: &Value) -> Printed {
        let (spec, out) = (&self.spec, &mut *self.out);
        if let Value::String(text) | Value::Bytes(text) = value
            && (spec.go_syntax || matches!(spec.verb, 'q' | 'x' | 'X'))
        {
            self.limits.check(Limit::RenderBytes, LONGEST_ESCAPE * text.len())?;
        }
        let suits_verb = match value {
            Value::Nil => {
                self.write(if self.spec.go_syntax { "interface {}(nil)" } else { "<nil>" });
                true
            }
            Value::Bool(value) if matches!(spec.verb, 'v' | 't') => {
                spec.pad(out, if *value { b"true" } else { b"false" });
                true
            }
            Value::Bool(_) => false,
            Value::Int(number) | Value::Int64(number) => spec.integer(out, (*number).into(), true),
            Value::Uint8(number) => spec.integer(out, (*number).into(), false),
            Value::Uint64(number) => spec.integer(out, (*number).into(), false),
            Value::Float(number) => spec.float(out, *number),
            Value::String(text) => spec.string(out, text),
            Value::Bytes(text) if matches!(spec.verb, 's' | 'q' | 'x' | 'X') => spec.string(out, text),
            Value::Bytes(_) | Value::List(_) | Value::Map(_) => {
                return self.collection(value.type_name(), value);
            }
            Value::Object(object) => return self.object(&**object),
        };
        if suits_verb {
            self.limits.check(Limit::RenderBytes, self.out.len())
        } else {
            self.wrong_verb(value)
        }
    }

    fn wrong_verb(&mut self, value: &Value) -> Printed {
        self.write(&format!("%!{}({}", self.spec.verb, value.type_name()));
        if !value.is_nil() {
            self.write("=");
            let spec = self.spec.with_verb('v');
            Printer { out: self.out, spec, in_marker: true, ..*self }.operand(value)?;
        }
        self.write(")");
        Ok(())
    }

    fn collection(&mut self, type_name: &str, value: &Value) -> Printed {
        self.items_seen += value.as_list().map_or(0, |list| list.len()) + value.as_map().map_or(0, Map::len);
        self.limits.check(Limit::RenderItems, self.items_seen)?;
        match value {
            Value::Bytes(bytes) => self.bytes(type_name, bytes),
            Value::List(list) => self.items(type_name, "[", list.is_nil(), list.iter(), Self::value),
            Value::Map(map) => {
                self.items(type_name, "map[", map.is_nil(), map.entries().iter(), |printer, (key, value)| {
                    printer.value(&key.into())?;
                    printer.write(":");
                    printer.value(value)
                })
            }
            scalar => self.value(scalar),
        }
    }

    fn bytes(&mut self, type_name: &str, bytes: &[u8]) -> Printed {
        self.items(type_name, "[", false, bytes.iter(), |printer, &byte| printer.value(&Value::Uint8(byte)))
    }

    fn object(&mut self, object: &dyn Object) -> Printed {
        let takes_string = matches!(self.spec.verb, 'v' | 's' | 'q' | 'x' | 'X');
        if takes_string
            && !self.spec.go_syntax
            && !self.in_marker
            && let Some(text) = object.string()
        {
            return self.value(&text.into());
        }
        if let Some(value) = object.underlying() {
            return self.collection(object.type_name(), &value);
        }
        if object.is_pointer() {
            self.write("&");
        }
        let type_name = object.type_name().trim_start_matches('*');
        self.items(type_name, "{", false, object.fields().iter(), |printer, (name, value)| {
            if printer.spec.field_names || printer.spec.go_syntax {
                printer.write(name);
                printer.write(":");
            }
            printer.value(value)
        })
    }

    /// Prints the parts of a slice, map or struct between its brackets.
    fn items<T>(
        &mut self,
        type_name: &str,
        open: &str,
        is_nil: bool,
        items: impl Iterator<Item = T>,
        print: impl Fn(&mut Self, T) -> Printed,
    ) -> Printed {
        let (open, separator, close) = match (self.spec.go_syntax, is_nil) {
            (true, true) => ("(", "", "nil)"),
            (true, false) => ("{", ", ", "}"),
            (false, _) => (open, " ", if open == "{" { "}" } else { "]" }),
        };
        if self.spec.go_syntax {
            self.write(type_name);
        }
        self.write(open);
        self.depth += 1;
        descend(self.limits, self.depth, || {
            items.enumerate().try_for_each(|(index, item)| {
                self.write(if index > 0 { separator } else { "" });
                print(self, item)
            })
        })?;
        self.depth -= 1;
        self.write(close);
        self.limits.check(Limit::RenderBytes, self.out.len())
    }

    fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

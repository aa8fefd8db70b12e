//! What each marker does to its field.

use std::str::FromStr;

use bowline_template::regexp::Pattern;
use serde_json::Value as Json;

use super::error::Error;
use super::field::{Field, ListType, Shape};
use super::syntax::Marker;
use crate::problems::suggest;

const MARKERS: [&str; 16] = [
    "required",
    "default",
    "description",
    "minimum",
    "maximum",
    "enum",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "listType",
    "listMapKey",
    "validation",
    "immutable",
];

impl Marker<'_> {
    /// `validation` and `immutable` need the finished field, so they are only checked here.
    pub fn apply(&self, field: &mut Field) -> Result<(), Error> {
        self.check_applies(&field.shape)?;
        match self.key {
            "required" => field.required |= self.flag()?,
            "default" => field.default = Some(self.default(&field.shape)?),
            "description" => field.description = Some(self.value.clone()),
            "minimum" => field.range.min = Some(self.float()?),
            "maximum" => field.range.max = Some(self.float()?),
            "enum" => field.choices = self.choices(&field.shape)?,
            "pattern" => field.pattern = Some(self.pattern()?),
            "minLength" | "minItems" => field.length.min = Some(self.parse("a whole number")?),
            "maxLength" | "maxItems" => field.length.max = Some(self.parse("a whole number")?),
            "uniqueItems" if self.flag()? => set_list_type(field, ListType::Set)?,
            "listType" => set_list_type(field, self.list_type()?)?,
            "listMapKey" if field.list_keys.contains(&self.value) => {
                return Err(Error::ListKey { key: self.value.clone(), fault: "is given twice" });
            }
            "listMapKey" => field.list_keys.push(self.value.clone()),
            "validation" if self.value.trim().is_empty() => {
                return Err(self.must_be("a CEL rule over `self`"));
            }
            "immutable" => drop(self.flag()?),
            "uniqueItems" | "validation" => {}
            key => return Err(Error::UnknownMarker { key: key.to_owned(), hint: suggest(key, MARKERS) }),
        }
        Ok(())
    }

    /// The CEL rule that the marker adds.
    pub fn rule(&self) -> Option<&str> {
        match self.key {
            "validation" => Some(self.value.as_str()).filter(|rule| !rule.trim().is_empty()),
            "immutable" => self.flag().ok()?.then_some("self == oldSelf"),
            _ => None,
        }
    }

    /// kro accepts a bound on any type, and the API server then ignores it.
    pub fn without_effect(&self, shape: &Shape) -> Option<Error> {
        (matches!(self.key, "minimum" | "maximum") && !matches!(shape, Shape::Integer | Shape::Float))
            .then(|| Error::Misplaced { key: self.key.to_owned(), types: "numbers, and has no effect here" })
    }

    fn check_applies(&self, shape: &Shape) -> Result<(), Error> {
        let (applies, types) = match self.key {
            "enum" => (matches!(shape, Shape::String | Shape::Integer), "strings and integers"),
            "pattern" | "minLength" | "maxLength" => (matches!(shape, Shape::String), "strings"),
            "minItems" | "maxItems" | "uniqueItems" | "listType" | "listMapKey" => {
                (matches!(shape, Shape::List(_)), "lists")
            }
            _ => return Ok(()),
        };
        if applies { Ok(()) } else { Err(Error::Misplaced { key: self.key.to_owned(), types }) }
    }

    fn must_be(&self, expected: &'static str) -> Error {
        Error::Value { key: self.key.to_owned(), expected }
    }

    fn parse<T: FromStr>(&self, expected: &'static str) -> Result<T, Error> {
        self.value.parse().map_err(|_| self.must_be(expected))
    }

    fn flag(&self) -> Result<bool, Error> {
        match self.value.as_str() {
            "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
            "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
            _ => Err(self.must_be("`true` or `false`")),
        }
    }

    fn float(&self) -> Result<f64, Error> {
        self.value
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .ok_or_else(|| self.must_be("a number"))
    }

    fn default(&self, shape: &Shape) -> Result<Json, Error> {
        match shape {
            // kro reads the text as the content of a JSON string, so `\n` is a line break.
            Shape::String => Ok(serde_json::from_str(&format!("\"{}\"", self.value))
                .unwrap_or_else(|_| self.value.clone().into())),
            Shape::Integer => self.parse::<i64>("an integer").map(Json::from),
            Shape::Float => self.float().map(super::field::number),
            Shape::Boolean => self.parse::<bool>("`true` or `false`").map(Json::from),
            _ => self.parse(r#"JSON, such as ["a"] or {"a": 1}"#),
        }
    }

    fn choices(&self, shape: &Shape) -> Result<Vec<Json>, Error> {
        let choice = |text: &str| match (text, shape) {
            ("", _) => Err(self.must_be("a list of values with commas between them, none empty")),
            (_, Shape::Integer) => {
                text.parse::<i64>().map(Json::from).map_err(|_| self.must_be("a list of integers"))
            }
            _ => Ok(text.into()),
        };
        self.value.split(',').map(str::trim).map(choice).collect()
    }

    fn pattern(&self) -> Result<String, Error> {
        if self.value.is_empty() {
            return Err(self.must_be("a regular expression"));
        }
        Pattern::cached(self.value.as_bytes()).map(|_| self.value.clone()).map_err(Error::Pattern)
    }

    fn list_type(&self) -> Result<ListType, Error> {
        let known = [ListType::Atomic, ListType::Set, ListType::Map];
        known
            .into_iter()
            .find(|it| it.name() == self.value)
            .ok_or_else(|| self.must_be("`atomic`, `set` or `map`"))
    }
}

fn set_list_type(field: &mut Field, wanted: ListType) -> Result<(), Error> {
    match *field.list_type.get_or_insert(wanted) {
        present if present == wanted => Ok(()),
        present => Err(Error::ListTypeConflict(present.name())),
    }
}

/// What the API server demands of a list's type and keys before it accepts a schema.
pub(super) fn check_list(field: &Field) -> Result<(), Error> {
    let Shape::List(item) = &field.shape else { return Ok(()) };
    match (field.list_type, &field.list_keys[..]) {
        (Some(ListType::Map), []) => Err(Error::List("`listType=map` needs a `listMapKey`")),
        (Some(ListType::Map), keys) => keys.iter().try_for_each(|key| check_list_key(item, key)),
        (_, [_, ..]) => Err(Error::List("`listMapKey` needs `listType=map`")),
        (Some(ListType::Set), _) if !item.is_scalar() && !is_atomic_list(item) => Err(Error::List(
            "only scalars and plain lists can be unique items; for objects, use `listType=map`",
        )),
        _ if item.has_transition_rule() => Err(Error::Uncorrelated),
        _ => Ok(()),
    }
}

fn is_atomic_list(field: &Field) -> bool {
    matches!((&field.shape, field.list_type), (Shape::List(_), None | Some(ListType::Atomic)))
}

fn check_list_key(item: &Field, key: &str) -> Result<(), Error> {
    let fault = match item.child(key).filter(|_| matches!(item.shape, Shape::Record(_))) {
        None => "is not a field of the items",
        Some(field) if !field.is_scalar() => "must be a string, number or boolean",
        Some(field) if !field.required && field.default.is_none() => "must be required or have a default",
        Some(_) => return Ok(()),
    };
    Err(Error::ListKey { key: key.to_owned(), fault })
}

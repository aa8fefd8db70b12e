//! Validation of a value, as the API server does it, except that an unknown field is an error.

use std::collections::HashMap;

use bowline_cel::{Bindings, Data, EvalError};
use bowline_core::text::count;
use bowline_core::{Diagnose, Diagnostic, ErrorCode};
use bowline_template::regexp::{Pattern, Subject};
use serde_json::{Map, Value as Json};

use super::field::{Field, ListType, Rule, Shape};
use crate::FieldPath;
use crate::json::describe;
use crate::problems::{MAX_LISTED, one_of, suggest};

/// One fault of a spec. The error names the field, never its value, and has no location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// From the spec down. The field itself may be missing.
    pub path: FieldPath,
    pub error: Diagnostic,
}

#[derive(Debug, thiserror::Error)]
#[error("`{field}` {fault}")]
struct Error {
    field: FieldPath,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("is required")]
    Required,
    #[error("is not a field of this composition")]
    Unknown { hint: Option<String> },
    #[error("must be {expected}, but is {found}")]
    Type { expected: &'static str, found: &'static str },
    #[error("must be {0}")]
    Choice(String),
    #[error("must match the pattern `{0}`")]
    Pattern(String),
    #[error("must be {0} {1}")]
    Range(&'static str, f64),
    #[error("must have {0} {1}")]
    Length(&'static str, String),
    #[error("repeats item {0}, and the items must be unique")]
    Repeated(usize),
    #[error("has the same {keys} as item {first}")]
    RepeatedKey { keys: String, first: usize },
    #[error("is immutable, and differs from the deployed value")]
    Immutable,
    #[error("breaks the rule `{0}`")]
    Rule(String),
    #[error("cannot be checked by the rule `{rule}`: {cause}")]
    Unchecked { rule: String, cause: EvalError },
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidSpec
    }

    fn hint(&self) -> Option<String> {
        let hint = match &self.fault {
            Fault::Unknown { hint } => return hint.clone(),
            Fault::Unchecked { cause, .. } => return cause.hint(),
            Fault::Type { expected: "a string", found: "a boolean" | "an integer" | "a float" } => {
                "put it in quotes"
            }
            Fault::Immutable => "restore the earlier value, or delete the composition and apply it again",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

/// Messages call the value `name`. Whatever is at an `unknown` path passes.
pub(super) fn validate(
    field: &Field,
    value: &Json,
    previous: Option<&Json>,
    unknown: &[FieldPath],
    name: &FieldPath,
) -> Vec<Violation> {
    let mut validator = Validator { unknown, name, found: Vec::new() };
    validator.value(field, value, previous, &FieldPath::default());
    validator.found
}

struct Validator<'a> {
    unknown: &'a [FieldPath],
    name: &'a FieldPath,
    found: Vec<Violation>,
}

impl Validator<'_> {
    fn report(&mut self, path: &FieldPath, fault: Fault) {
        if self.found.len() < MAX_LISTED {
            let error = Error { field: self.name.join(path), fault }.into();
            self.found.push(Violation { path: path.clone(), error });
        }
    }

    fn is_unknown(&self, path: &FieldPath) -> bool {
        self.unknown.iter().any(|unknown| unknown.contains(path))
    }

    fn is_wholly_known(&self, path: &FieldPath) -> bool {
        !self.unknown.iter().any(|unknown| unknown.overlaps(path))
    }

    fn value(&mut self, field: &Field, value: &Json, previous: Option<&Json>, path: &FieldPath) {
        if self.is_unknown(path) {
            return;
        }
        let found_before = self.found.len();
        match (&field.shape, value) {
            (Shape::String, Json::String(text)) => self.text(field, text, path),
            (Shape::Integer, Json::Number(number)) if number.is_i64() => self.number(field, value, path),
            (Shape::Float, Json::Number(_)) => self.number(field, value, path),
            (Shape::Boolean, Json::Bool(_)) | (Shape::Free, Json::Object(_)) => {}
            (Shape::List(item), Json::Array(items)) => self.list(field, item, items, previous, path),
            (Shape::Map(_) | Shape::Record(_), Json::Object(entries)) => {
                self.map(field, entries, previous, path)
            }
            (shape, _) => {
                return self.report(path, Fault::Type { expected: expected(shape), found: describe(value) });
            }
        }
        if !field.choices.is_empty() && !field.choices.contains(value) {
            let spelt =
                field.choices.iter().map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
            self.report(path, Fault::Choice(one_of(spelt)));
        }
        // A rule over a faulty value would only report the same fault less clearly.
        if self.found.len() == found_before && self.is_wholly_known(path) {
            for fault in field.rules.iter().filter_map(|rule| breach(rule, value, previous)) {
                self.report(path, fault);
            }
        }
    }

    fn text(&mut self, field: &Field, text: &str, path: &FieldPath) {
        self.length(field, text.chars().count(), "character", path);
        if let Some(source) = &field.pattern
            && !Pattern::cached(source.as_bytes()).is_ok_and(|it| it.is_match(&Subject::new(text.as_bytes())))
        {
            self.report(path, Fault::Pattern(source.clone()));
        }
    }

    fn number(&mut self, field: &Field, value: &Json, path: &FieldPath) {
        let value = value.as_f64().unwrap_or_default();
        if let Some(min) = field.range.min.filter(|&min| value < min) {
            self.report(path, Fault::Range("at least", min));
        }
        if let Some(max) = field.range.max.filter(|&max| value > max) {
            self.report(path, Fault::Range("at most", max));
        }
    }

    fn length(&mut self, field: &Field, length: usize, noun: &str, path: &FieldPath) {
        if let Some(min) = field.length.min.filter(|&min| length < min) {
            self.report(path, Fault::Length("at least", count(min, noun)));
        }
        if let Some(max) = field.length.max.filter(|&max| length > max) {
            self.report(path, Fault::Length("at most", count(max, noun)));
        }
    }

    fn list(
        &mut self,
        field: &Field,
        item: &Field,
        items: &[Json],
        previous: Option<&Json>,
        path: &FieldPath,
    ) {
        self.length(field, items.len(), "item", path);
        let earlier = previous.and_then(Json::as_array).into_iter().flatten();
        let earlier: HashMap<_, _> = earlier.filter_map(|old| Some((identity(field, old)?, old))).collect();
        let mut seen = HashMap::new();
        for (index, value) in items.iter().enumerate() {
            let path = path.index(index);
            let is_known = match &field.list_keys[..] {
                [] => self.is_wholly_known(&path),
                keys => keys.iter().all(|key| self.is_wholly_known(&path.key(key))),
            };
            let identity = identity(field, value).filter(|_| is_known);
            self.value(item, value, identity.as_ref().and_then(|it| earlier.get(it).copied()), &path);
            match identity
                .map(|identity| *seen.entry(identity).or_insert(index))
                .filter(|&first| first != index)
            {
                Some(first) if field.list_keys.is_empty() => self.report(&path, Fault::Repeated(first)),
                Some(first) => {
                    let keys = format!("`{}`", field.list_keys.join("` and `"));
                    self.report(&path, Fault::RepeatedKey { keys, first });
                }
                None => {}
            }
        }
    }

    fn map(&mut self, field: &Field, entries: &Map<String, Json>, previous: Option<&Json>, path: &FieldPath) {
        let listed = if let Shape::Record(fields) = &field.shape { Some(&**fields) } else { None };
        for (key, value) in entries {
            let path = path.key(key);
            match field.child(key) {
                _ if self.found.len() >= MAX_LISTED => return,
                Some(child) => self.value(child, value, previous.and_then(|old| old.get(key)), &path),
                None => {
                    let names = listed.into_iter().flatten().map(|(name, _)| name.as_str());
                    self.report(&path, Fault::Unknown { hint: suggest(key, names) });
                }
            }
        }
        for (name, _) in
            listed.into_iter().flatten().filter(|(name, it)| it.required && !entries.contains_key(*name))
        {
            if !self.is_unknown(&path.key(name)) {
                self.report(&path.key(name), Fault::Required);
            }
        }
    }
}

/// What makes an item the same as another, in a list whose type gives that a meaning.
fn identity<'a>(list: &Field, item: &'a Json) -> Option<Vec<&'a Json>> {
    match list.list_type? {
        ListType::Atomic => None,
        ListType::Set => Some(vec![item]),
        ListType::Map => list.list_keys.iter().map(|key| item.get(key)).collect(),
    }
}

fn breach(rule: &Rule, value: &Json, previous: Option<&Json>) -> Option<Fault> {
    let mut bindings = Bindings::new();
    bindings.variable("self", Data::typed(value, &rule.subject));
    if rule.is_transition() {
        bindings.variable("oldSelf", Data::typed(previous?, &rule.subject));
    }
    let source = || rule.program.source().to_owned();
    match rule.program.evaluate(&bindings) {
        Ok(Some(Json::Bool(true))) => None,
        Ok(_) if rule.is_immutability => Some(Fault::Immutable),
        Ok(_) => Some(Fault::Rule(source())),
        Err(failure) => Some(Fault::Unchecked { rule: source(), cause: failure.error }),
    }
}

fn expected(shape: &Shape) -> &'static str {
    match shape {
        Shape::String => "a string",
        Shape::Integer => "an integer",
        Shape::Float => "a number",
        Shape::Boolean => "a boolean",
        Shape::List(_) => "a list",
        Shape::Free | Shape::Map(_) | Shape::Record(_) => "a map",
    }
}

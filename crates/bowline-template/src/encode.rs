//! What the JSON, YAML and TOML writers share.

use std::any::Any;

use bowline_core::{Diagnose, Limit, LimitExceeded, Limits};

use crate::time::{Duration, Time};
use crate::value::{JsonForm, Object, Value, descend};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The format has no form for the value. The text is Helm's, which templates can see.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl Diagnose for EncodeError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Unsupported(_) => None,
            Self::Limit(limit) => limit.hint(),
        }
    }
}

pub(crate) type Encoded<T = ()> = Result<T, EncodeError>;

/// Writes one level of a value, unless it is too deep or `written` bytes are too many already.
pub(crate) fn nested(
    limits: &Limits,
    depth: usize,
    written: usize,
    write: impl FnOnce() -> Encoded,
) -> Encoded {
    limits.check(Limit::RenderBytes, written)?;
    descend(limits, depth, write)
}

/// An object as an encoder sees it that knows nothing of JSON's field names.
pub(crate) enum Reflected<'a> {
    Time(&'a Time),
    Value(Value),
    /// The exported fields.
    Struct(Vec<(&'static str, Value)>),
}

pub(crate) fn reflect(object: &dyn Object) -> Reflected<'_> {
    if let Some(time) = (object as &dyn Any).downcast_ref() {
        return Reflected::Time(time);
    }
    match object.json() {
        _ if (object as &dyn Any).is::<Duration>() => {
            Reflected::Value(object.string().unwrap_or_default().into())
        }
        JsonForm::Value(value) => Reflected::Value(value),
        JsonForm::Fields(_) => Reflected::Struct(
            object.fields().into_iter().filter(|(name, _)| name.starts_with(char::is_uppercase)).collect(),
        ),
    }
}

/// Appends the escape that JSON and TOML have for a character below U+10000.
pub(crate) fn write_escape(out: &mut String, character: char) {
    match character {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        '\x08' => out.push_str("\\b"),
        '\x0c' => out.push_str("\\f"),
        _ => {
            out.push_str("\\u");
            out.extend(
                [12, 8, 4, 0]
                    .iter()
                    .filter_map(|shift| char::from_digit(u32::from(character) >> shift & 15, 16)),
            );
        }
    }
}

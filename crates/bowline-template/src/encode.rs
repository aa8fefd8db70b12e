//! What the JSON, YAML and TOML writers share.

use std::any::Any;

use bowline_core::{Diagnose, ErrorCode, Limit, LimitExceeded, Limits};

use crate::time::{Duration, Time};
use crate::value::{JsonForm, Object, Value};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The format has no form for the value. The text is Helm's, which templates can see.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl Diagnose for EncodeError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Unsupported(..) => ErrorCode::RenderFailed,
            Self::Limit(..) => ErrorCode::LimitExceeded,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Unsupported(_) => None,
            Self::Limit(limit) => limit.hint(),
        }
    }
}

pub(crate) type Encoded<T = ()> = Result<T, EncodeError>;

/// Bounds the time and memory that writing takes, since a value may share its parts exponentially.
pub(crate) struct Budget<'a> {
    pub limits: &'a Limits,
    values: usize,
}

impl<'a> Budget<'a> {
    /// What visiting a value counts for besides its text, which may be a single byte or none.
    const BYTES_PER_VALUE: usize = 32;
    /// The most that escaping makes of one byte.
    const LONGEST_ESCAPE: usize = 6;

    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, values: 0 }
    }

    /// Counts a value that is about to be added to `written` bytes.
    pub fn value(&mut self, written: usize) -> Encoded {
        self.values += 1;
        self.text(written, &[])
    }

    /// Makes sure that there is room for the text, however it is escaped.
    pub fn text(&self, written: usize, text: &[u8]) -> Encoded {
        let most = written + self.values * Self::BYTES_PER_VALUE + text.len() * Self::LONGEST_ESCAPE;
        Ok(self.limits.check(Limit::RenderBytes, most)?)
    }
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

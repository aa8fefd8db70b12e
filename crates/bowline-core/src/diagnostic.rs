//! The one shape in which errors leave a crate: what happened, where, why, and what to do.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::ErrorCode;

/// Why something failed, as far as retrying is concerned. Chosen by type and status code, never by text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ErrorClass {
    RateLimit,
    HelmBusy,
    Conflict,
    Timeout,
    Transport,
    Unavailable,
    #[serde(rename = "SERVER_5XX")]
    Server5xx,
    Interrupted,
    #[default]
    Other,
}

impl ErrorClass {
    /// Whether another attempt with the same input may succeed.
    pub fn is_retryable(self) -> bool {
        !matches!(self, Self::Other | Self::Interrupted)
    }
}

impl fmt::Display for ErrorClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A place in a file. Lines and columns count from 1, columns in characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    pub file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// The text of the line, so that a reporter can point into it without the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

impl Location {
    pub fn file(file: impl Into<String>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub fn at(file: impl Into<String>, line: usize, column: usize) -> Self {
        Self { file: file.into(), line: Some(line), column: Some(column), excerpt: None }
    }

    /// The place of a byte offset in `source`, with its line as the excerpt.
    pub fn at_offset(file: impl Into<String>, source: &str, offset: usize) -> Self {
        let before = &source[..source.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.matches('\n').count() + 1;
        Self::at(file, line, before[line_start..].chars().count() + 1).quoting(source)
    }

    /// Takes the excerpt from the whole text of the file.
    pub fn quoting(mut self, source: &str) -> Self {
        self.excerpt = self.line.and_then(|line| source.lines().nth(line.checked_sub(1)?)).map(str::to_owned);
        self
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        [self.line, self.column].into_iter().map_while(|part| part).try_for_each(|part| write!(f, ":{part}"))
    }
}

/// What a typed error adds to its message. Every such error converts into a [`Diagnostic`].
pub trait Diagnose: std::error::Error {
    /// What went wrong, for a program to go by.
    fn code(&self) -> ErrorCode;

    fn class(&self) -> ErrorClass {
        ErrorClass::Other
    }

    fn location(&self) -> Option<Location> {
        None
    }

    /// Further facts, one per line of output.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// What to do next.
    fn hint(&self) -> Option<String> {
        None
    }
}

/// The content of a [`Diagnostic`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// What went wrong, for a program to go by.
    #[serde(default)]
    pub code: ErrorCode,
    pub class: ErrorClass,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// An error or warning as plain data, which can be cloned, sent in an event and stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Diagnostic(Box<Report>);

impl Diagnostic {
    /// An error of your own, with the code [`ErrorCode::Other`].
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Report { message: message.into(), ..Report::default() }))
    }

    /// An error of the kind that `code` names.
    pub fn coded(code: ErrorCode, message: impl Into<String>) -> Self {
        Self::new(message).with_code(code)
    }

    /// Replaces the code, for a caller that knows better what the failure means.
    pub fn with_code(mut self, code: ErrorCode) -> Self {
        self.0.code = code;
        self
    }

    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.0.class = class;
        self
    }

    pub fn with_location(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self
    }

    /// For an error in a file that cannot be read. There is no telling which of its lines belong to a Secret, so if it
    /// may hold one, none is quoted.
    pub fn discreet_about(mut self, file: &[u8]) -> Self {
        if let Some(location) = &mut self.0.location {
            location.excerpt.take_if(|_| crate::text::decode(file).is_ok_and(|text| text.contains("Secret")));
        }
        self
    }

    /// Sets the location unless a more precise one is already known.
    pub fn or_location(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn with_cause(mut self, cause: impl fmt::Display) -> Self {
        self.0.causes.push(cause.to_string());
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says what was being attempted; the present message becomes the first cause.
    pub fn context(mut self, message: impl Into<String>) -> Self {
        let cause = std::mem::replace(&mut self.0.message, message.into());
        self.0.causes.insert(0, cause);
        self
    }

    /// The message and its causes, without the place, which would crowd them out of a line.
    pub fn gist(&self) -> String {
        [std::slice::from_ref(&self.message), &self.causes].concat().join(": ")
    }

    /// Rewrites every piece of text, as masking needs.
    pub fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let Report { message, location, causes, notes, hint, .. } = &mut *self.0;
        let excerpt = location.as_mut().and_then(|location| location.excerpt.as_mut());
        for text in [message].into_iter().chain(causes).chain(notes).chain(hint).chain(excerpt) {
            *text = rewrite(text);
        }
        self
    }
}

impl Deref for Diagnostic {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl<E: Diagnose> From<E> for Diagnostic {
    fn from(error: E) -> Self {
        let mut causes: Vec<String> =
            std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string).collect();
        // Foreign errors often repeat their source in their own message.
        causes.dedup_by(|inner, outer| outer.contains(inner.as_str()));
        Self(Box::new(Report {
            code: error.code(),
            class: error.class(),
            message: error.to_string(),
            location: error.location(),
            causes,
            notes: error.notes(),
            hint: error.hint(),
        }))
    }
}

/// An error that can say whether it may pass.
pub trait Retryable {
    fn is_retryable(&self) -> bool;
}

impl Retryable for Diagnostic {
    fn is_retryable(&self) -> bool {
        self.class.is_retryable()
    }
}

impl<E: Diagnose> Retryable for E {
    fn is_retryable(&self) -> bool {
        self.class().is_retryable()
    }
}

/// One line: the place, the message and its causes.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        self.causes.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_becomes_a_line_and_a_column_in_characters() {
        let location = Location::at_offset("f.yaml", "a: 1\né: {x\n", 9);
        assert_eq!(location.to_string(), "f.yaml:2:4");
        assert_eq!(location.excerpt.as_deref(), Some("é: {x"));
        assert_eq!(Location::at_offset("f", "é", 1).column, Some(1));
        assert_eq!(Location::at_offset("f", "ab", 99).column, Some(3));
    }

    #[test]
    fn a_stored_error_opens_with_no_code_or_with_one_of_a_later_release() {
        for (field, code) in [
            ("", ErrorCode::Other),
            (r#""code":"not-invented-yet","#, ErrorCode::Other),
            (r#""code":"internal","#, ErrorCode::Internal),
        ] {
            let stored = format!(r#"{{{field}"class":"OTHER","message":"m"}}"#);
            assert_eq!(serde_json::from_str::<Diagnostic>(&stored).unwrap(), Diagnostic::coded(code, "m"));
        }
    }

    #[test]
    fn context_keeps_the_earlier_message_as_a_cause() {
        let error = Diagnostic::new("no such file").context("cannot load the chart");
        assert_eq!(
            error.with_location(Location::file("s.yaml")).to_string(),
            "s.yaml: cannot load the chart: no such file"
        );
    }
}

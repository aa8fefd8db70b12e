//! What can be wrong with a YAML text, and where.

use bowline_core::paste::damage_near;
use bowline_core::{Diagnose, Diagnostic, ErrorCode, LimitExceeded, Location};

use super::source::is_break;

/// Longer lines are not quoted in a diagnostic.
const LONGEST_EXCERPT: usize = 400;

/// The wording is Helm's, because `fromYaml` hands it to templates and people search for it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("the text is not UTF-8 or UTF-16")]
    Encoding,
    #[error("control characters are not allowed")]
    ControlCharacter,
    /// Characters that form no token.
    #[error("{0}")]
    Token(&'static str),
    /// A token that lacks its end, which was missed this many lines further down.
    #[error("{0}")]
    Unfinished(&'static str, usize),
    /// A token in the wrong place.
    #[error("{0}")]
    Grammar(&'static str),
    #[error("invalid document separator")]
    Separator,
    #[error("unknown anchor '{0}' referenced")]
    UnknownAnchor(String),
    #[error("anchor '{0}' value contains itself")]
    RecursiveAnchor(String),
    #[error("cannot decode !!{found} `{text}` as a !!{wanted}")]
    WrongTag { found: &'static str, text: String, wanted: &'static str },
    #[error("!!binary value contains invalid base64 data")]
    Base64,
    #[error("map merge requires map or sequence of maps as the value")]
    Merge,
    #[error("invalid map key: {0}")]
    Key(&'static str),
    #[error("the key `{0}` is given twice")]
    RepeatedKey(String),
    #[error("unsupported value: {0}")]
    NotFinite(String),
    #[error("{0}")]
    Shape(String),
    #[error(transparent)]
    Limit(LimitExceeded),
}

impl Problem {
    pub(super) fn at(self, offset: usize) -> Fault {
        Fault(Box::new((self, offset)))
    }
}

/// A problem and its byte offset. Boxed, to keep the parser's results small.
#[derive(Debug)]
pub(super) struct Fault(Box<(Problem, usize)>);

impl Fault {
    pub(super) fn locate(self, text: &str) -> Error {
        let (problem, offset) = *self.0;
        let ends_line = |character: char| u8::try_from(character).is_ok_and(is_break);
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind(ends_line).map_or(0, |at| at + 1);
        let line = text[line_start..].split(ends_line).next().unwrap_or_default();
        let number = 1 + before.matches(ends_line).count();
        Error {
            problem,
            line: number,
            note: damage_near(number, |number| text.split(ends_line).nth(number.checked_sub(1)?))
                .map(Into::into),
            column: 1 + before[line_start..].chars().count(),
            excerpt: excerpt(line),
        }
    }
}

/// The line, if it is fit to be quoted.
pub(super) fn excerpt(line: &str) -> Option<String> {
    let printable = |character: char| character == '\t' || !character.is_control();
    (line.len() <= LONGEST_EXCERPT && line.chars().all(printable)).then(|| line.to_owned())
}

/// A YAML text that Helm would refuse too, or one that exceeds a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    problem: Problem,
    line: usize,
    column: usize,
    excerpt: Option<String>,
    note: Option<Box<str>>,
}

impl Error {
    pub(super) fn on_line(problem: Problem, line: usize) -> Self {
        Self { problem, line, column: 1, excerpt: None, note: None }
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The error with its place in `file`.
    pub fn in_file(self, file: impl Into<String>) -> Diagnostic {
        let mut location = Location::at(file, self.line, self.column);
        location.excerpt.clone_from(&self.excerpt);
        Diagnostic::from(self).with_location(location)
    }

    pub(crate) fn limit(&self) -> Option<LimitExceeded> {
        if let Problem::Limit(limit) = self.problem { Some(limit) } else { None }
    }

    /// Helm names no first line, and for a misplaced token it names the line above.
    pub fn as_helm_words_it(&self) -> String {
        let line = match self.problem {
            Problem::NotFinite(_) => return format!("json: {self}"),
            Problem::Token(_) => Some(self.line).filter(|&line| line > 1),
            Problem::Unfinished(_, further) => Some(self.line + further).filter(|&line| line > 1),
            Problem::Grammar(_) if self.column > 1 && self.is_at_line_end() => Some(self.line),
            Problem::Grammar(_) => Some(self.line - 1).filter(|&line| line > 0),
            _ => None,
        };
        line.map_or_else(|| format!("yaml: {self}"), |line| format!("yaml: line {line}: {self}"))
    }

    fn is_at_line_end(&self) -> bool {
        self.excerpt.as_ref().is_some_and(|line| line.chars().count() < self.column)
    }

    fn is_at(&self, character: char) -> bool {
        self.excerpt.as_ref().and_then(|line| line.chars().nth(self.column - 1)) == Some(character)
    }
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self.problem {
            Problem::Limit(_) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidYaml,
        }
    }

    fn notes(&self) -> Vec<String> {
        self.note.iter().map(ToString::to_string).collect()
    }

    fn hint(&self) -> Option<String> {
        let hint = match &self.problem {
            Problem::Limit(limit) => return limit.hint(),
            Problem::Encoding => "save the file as UTF-8",
            Problem::Token(_) if self.is_at('\t') => "indent YAML with spaces, not tabs",
            Problem::Token(_) | Problem::Unfinished(..) | Problem::Grammar(_) => {
                "check the indentation here and above, and quote text that holds YAML's punctuation"
            }
            Problem::RepeatedKey(_) => "remove one of the two, or join them",
            Problem::Separator => "only a comment may follow `---` on its line",
            Problem::UnknownAnchor(_) => "define the anchor first, or quote text that starts with `*`",
            Problem::Key(_) | Problem::NotFinite(_) => "put it in quotes to have it read as text",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

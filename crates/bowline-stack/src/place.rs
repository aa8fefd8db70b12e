//! Places in stack files, cheap enough to keep with every inherited value.

use std::fmt;
use std::sync::Arc;

use bowline_core::{Diagnostic, Location, text};

/// A longer line is generated text, and quoting it would bury the message.
const MAX_EXCERPT_BYTES: usize = 500;

/// The text of one file, under the name that messages give it.
pub(crate) struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub(crate) fn new(name: String, text: &str) -> Arc<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Arc::new(Self { name, text, line_starts })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn place(self: &Arc<Self>, position: Position) -> Place {
        Place { source: Arc::clone(self), position }
    }

    fn line(&self, number: usize) -> Option<&str> {
        let start = *self.line_starts.get(number.checked_sub(1)?)?;
        let end = self.line_starts.get(number).map_or(self.text.len(), |next| next - 1);
        self.text.get(start..end)
    }
}

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

/// Where something was written. It prints as `file:line:column`, without the line's text.
#[derive(Clone)]
pub struct Place {
    source: Arc<Source>,
    position: Position,
}

impl Place {
    /// The place with its line as the excerpt, for a diagnostic.
    pub fn location(&self) -> Location {
        let Position { line, column } = self.position;
        let mut location = Location::at(&self.source.name, line, column);
        let excerpt = self.source.line(line).filter(|text| (1..=MAX_EXCERPT_BYTES).contains(&text.len()));
        location.excerpt = excerpt.filter(|text| !may_hold_credentials(text)).map(str::to_owned);
        location
    }

    /// The place of a byte of the scalar that starts here. Where the file spells the text before that byte
    /// otherwise, with escapes or over several lines, it is the place of the scalar.
    pub(crate) fn within(&self, scalar: &str, offset: usize) -> Self {
        let Position { line, column } = self.position;
        let shifted = || {
            let (text, before) = (self.source.line(line)?, scalar.get(..offset)?);
            let written = &text[text.char_indices().take(MAX_EXCERPT_BYTES).nth(column.checked_sub(1)?)?.0..];
            let quote = usize::from(written.starts_with(['"', '\'']));
            written[quote..].starts_with(before).then(|| column + quote + before.chars().count())
        };
        self.source.place(Position { line, column: shifted().unwrap_or(column) })
    }

    /// Points a problem at this place, with a note on any character nearby that cannot be seen.
    pub(crate) fn blame(&self, problem: impl Into<Diagnostic>) -> Diagnostic {
        let problem = problem.into().with_location(self.location());
        let damage = text::paste_damage(self.position.line, |line| self.source.line(line));
        damage.into_iter().fold(problem, Diagnostic::with_note)
    }
}

/// Whether a URL in the line may have a user part or a query. There is no telling where a faulty one ends.
fn may_hold_credentials(line: &str) -> bool {
    let Some((_, rest)) = line.split_once("://") else { return false };
    rest.replace("?ref=", "").replace("@sha256:", "").contains(['@', '?'])
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.position.line, self.position.column)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

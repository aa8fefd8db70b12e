//! The places where a stack's values are written, cheap enough to keep with every inherited value.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bowline_core::{Diagnostic, Location};

/// A longer line is generated text, and quoting it would bury the message.
const MAX_EXCERPT_BYTES: usize = 500;

/// The text of one file, under the name that messages give it.
pub struct FileText {
    name: String,
    text: String,
    line_starts: Vec<usize>,
    /// The numbers of the lines that hold `repositories`.
    repositories: Range<usize>,
}

impl FileText {
    pub fn new(name: String, text: &str) -> Arc<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let repositories = lines_of_repositories(&text);
        Arc::new(Self { name, text, line_starts, repositories })
    }

    /// With `\n` for every line ending. Positions refer to this.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn place(self: &Arc<Self>, position: Position) -> Place {
        Place(Site::Text(Arc::clone(self), position))
    }

    fn line(&self, number: usize) -> Option<&str> {
        let start = *self.line_starts.get(number.checked_sub(1)?)?;
        let end = self.line_starts.get(number).map_or(self.text.len(), |next| next - 1);
        self.text.get(start..end)
    }
}

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// Where something was written. It prints as `file:line:column`, without the line's text, or as `file (key.path)`.
#[derive(Clone)]
pub struct Place(Site);

#[derive(Clone)]
enum Site {
    Text(Arc<FileText>, Position),
    /// In keys that a program has set, which have no lines.
    Keys {
        file: Arc<str>,
        path: Arc<str>,
    },
    /// In a file that another reader has read.
    Located(Arc<Location>),
}

impl From<Location> for Place {
    fn from(location: Location) -> Self {
        Self(Site::Located(location.into()))
    }
}

impl Place {
    pub(crate) fn among_keys(file: Arc<str>, path: Arc<str>) -> Self {
        Self(Site::Keys { file, path })
    }

    /// The place of a value that a flag gives.
    pub(crate) fn of_flag(flag: &str) -> Self {
        Self::among_keys(flag.into(), "".into())
    }

    /// The place with its line as the excerpt, for a diagnostic.
    pub fn location(&self) -> Location {
        let (source, Position { line, column }) = match &self.0 {
            Site::Text(source, position) => (source, *position),
            Site::Keys { file, .. } => return Location::file(&**file),
            Site::Located(location) => return Location::clone(location),
        };
        let mut location = Location::at(&source.name, line, column);
        let excerpt = source.line(line).filter(|text| (1..=MAX_EXCERPT_BYTES).contains(&text.len()));
        if !source.repositories.contains(&line) {
            location.excerpt = excerpt.filter(|text| !may_hold_credentials(text)).map(str::to_owned);
        }
        location
    }

    /// The place of a byte of the scalar that starts here. Where the file spells the text before that byte
    /// otherwise, with escapes or over several lines, it is the place of the scalar.
    pub(crate) fn within(&self, scalar: &str, offset: usize) -> Self {
        let Site::Text(ref source, Position { line, column }) = self.0 else { return self.clone() };
        let shifted = || {
            let (text, before) = (source.line(line)?, scalar.get(..offset)?);
            let written = &text[text.char_indices().take(MAX_EXCERPT_BYTES).nth(column.checked_sub(1)?)?.0..];
            let quote = usize::from(written.starts_with(['"', '\'']));
            written[quote..].starts_with(before).then(|| column + quote + before.chars().count())
        };
        source.place(Position { line, column: shifted().unwrap_or(column) })
    }

    /// Points a problem at this place, with a note on any character nearby that cannot be seen, or on the key.
    pub fn blame(&self, problem: impl Into<Diagnostic>) -> Diagnostic {
        let problem = problem.into().with_location(self.location());
        match &self.0 {
            Site::Text(source, position) => {
                let damage = bowline_core::paste::damage_near(position.line, |line| source.line(line));
                damage.into_iter().fold(problem, Diagnostic::with_note)
            }
            Site::Located(_) => problem,
            Site::Keys { path, .. } if path.is_empty() => problem,
            Site::Keys { path, .. } => problem.with_note(format!("at `{path}`")),
        }
    }
}

/// Found without a parser, since a file that does not parse is quoted too. Any key there may be a misspelt `password`.
fn lines_of_repositories(text: &str) -> Range<usize> {
    let mut lines = text.lines().zip(1..);
    let is_start = |line: &str| line.trim_start_matches(['"', '\'']).starts_with("repositories");
    let Some((_, first)) = lines.find(|(line, _)| is_start(line)) else { return 0..0 };
    let next_key = lines.find(|(line, _)| line.starts_with(char::is_alphabetic));
    first..next_key.map_or(usize::MAX, |(_, number)| number)
}

/// Whether the line spells out a password, or has a URL that may have a user part or a query. There is no telling
/// where a faulty one ends.
fn may_hold_credentials(line: &str) -> bool {
    let mut passwords =
        line.split("password").skip(1).filter(|rest| rest.trim_start().starts_with([':', '"', '\'']));
    if passwords.any(|rest| !rest.contains("secret://") && !rest.contains("${")) {
        return true;
    }
    let Some((_, rest)) = line.split_once("://") else { return false };
    rest.replace("?ref=", "").replace("@sha256:", "").contains(['@', '?'])
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Site::Text(source, Position { line, column }) => write!(f, "{}:{line}:{column}", source.name),
            Site::Keys { file, path } if path.is_empty() => f.write_str(file),
            Site::Keys { file, path } => write!(f, "{file} ({path})"),
            Site::Located(location) => location.fmt(f),
        }
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

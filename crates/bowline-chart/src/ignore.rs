//! `.helmignore`: the files of a chart's folder that are no part of the chart.

use bowline_core::text::{self, NotText};
use bowline_core::{Diagnose, ErrorCode, Location};

use crate::glob::{Dialect, Glob};

#[derive(Debug, thiserror::Error)]
pub enum IgnoreError {
    #[error("cannot read the ignore rules")]
    NotText(Location, #[source] NotText),
    #[error("`**` is not allowed in .helmignore")]
    DoubleStar(Location),
    #[error("this pattern is malformed")]
    Malformed(Location),
}

impl Diagnose for IgnoreError {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidChart
    }

    fn location(&self) -> Option<Location> {
        let (Self::NotText(location, _) | Self::DoubleStar(location) | Self::Malformed(location)) = self;
        Some(location.clone())
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::DoubleStar(_)).then(|| "a pattern without `/` matches at any depth".to_owned())
    }
}

/// The rules of the top chart, which govern its whole tree. The default is a chart without the file.
#[derive(Clone, Debug, Default)]
pub struct Ignore(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    glob: Glob,
    /// Ignores all that does not match. Unlike in `.gitignore`, it brings nothing back.
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl Ignore {
    pub const FILE_NAME: &str = ".helmignore";

    /// Reads the rules; `file` names them in errors.
    pub fn parse(bytes: &[u8], file: &str) -> Result<Self, IgnoreError> {
        let source =
            text::decode(bytes).map_err(|error| IgnoreError::NotText(Location::file(file), error))?;
        let lines = source.lines().map(str::trim).zip(1..);
        let rules =
            lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
                let location = || Location::at(file, number, 1).quoting(&source);
                if line.contains("**") {
                    return Err(IgnoreError::DoubleStar(location()));
                }
                Rule::parse(line).ok_or_else(|| IgnoreError::Malformed(location()))
            });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Whether to leave out a path, given with `/` from the chart's root. An ignored folder is not entered.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let hidden_template = path.strip_prefix("templates/.").is_some_and(|rest| !rest.contains('/'));
        !path.is_empty() && (hidden_template || self.0.iter().any(|rule| rule.ignores(path, is_folder)))
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Some(Self {
            glob: Glob::new(pattern.strip_prefix('/').unwrap_or(pattern), Dialect::Shell)?,
            negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            whole_path: pattern.contains('/'),
        })
    }

    fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let subject = if self.whole_path { path } else { crate::chart::base_name(path) };
        ((is_folder || !self.folders_only) && self.glob.matches(subject)) != self.negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_base_names_paths_or_folders() {
        let ignore = Ignore::parse(b"\xef\xbb\xbf*.md\r\n# x\r\n/top\r\nci/\r\n a/*.txt \r\n", "f").unwrap();
        for (path, is_folder, ignored) in [
            ("deep/b.md", false, true),
            ("top", false, true),
            ("deep/top", false, false),
            ("deep/ci", true, true),
            ("ci", false, false),
            ("a/b.txt", false, true),
            ("z/a/b.txt", false, false),
            ("templates/.swp", false, true),
            ("templates/d/.swp", false, false),
        ] {
            assert_eq!(ignore.ignores(path, is_folder), ignored, "{path}");
        }
    }

    #[test]
    fn a_negation_ignores_everything_else() {
        let ignore = Ignore::parse(b"!b.md", "f").unwrap();
        assert!(ignore.ignores("Chart.yaml", false) && !ignore.ignores("b.md", false));
    }

    #[test]
    fn a_bad_pattern_is_located() {
        assert_eq!(Ignore::parse(b"a\n**/b", "f").unwrap_err().location().unwrap().to_string(), "f:2:1");
        assert!(matches!(Ignore::parse(b"[a", "f"), Err(IgnoreError::Malformed(_))));
    }
}

//! Reading one map of a configuration file key by key. No error quotes a value.

use std::path::Path;

use bowline_core::{Diagnostic, ErrorCode, Location, text};
use serde_json::{Map, Value as Json};

use crate::task::Result;

pub(super) struct Block<'a> {
    file: &'a Path,
    source: &'a str,
    /// The keys that lead here.
    path: Vec<String>,
    entries: Map<String, Json>,
    known: Vec<String>,
}

impl<'a> Block<'a> {
    pub fn root(file: &'a Path, source: &'a str, document: Json) -> Result<Self> {
        Self { file, source, path: Vec::new(), entries: Map::new(), known: Vec::new() }.holding(document)
    }

    fn holding(self, value: Json) -> Result<Self> {
        match value {
            Json::Null => Ok(self),
            Json::Object(entries) => Ok(Self { entries, ..self }),
            _ => Err(self.error(None, "must be a map")),
        }
    }

    pub fn keys(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    pub fn take(&mut self, key: &str) -> Json {
        self.known.push(key.to_owned());
        self.entries.remove(key).unwrap_or_default()
    }

    pub fn block(&mut self, key: &str) -> Result<Self> {
        let path = [self.path.as_slice(), &[key.to_owned()]].concat();
        let inner =
            Self { file: self.file, source: self.source, path, entries: Map::new(), known: Vec::new() };
        inner.holding(self.take(key))
    }

    /// An empty text counts as absent.
    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            Json::Null => Ok(None),
            Json::String(text) => Ok(Some(text).filter(|text| !text.is_empty())),
            _ => Err(self.error(Some(key), "must be text").with_hint("put it in quotes")),
        }
    }

    pub fn texts(&mut self, key: &str) -> Result<Vec<String>> {
        serde_json::from_value::<Option<_>>(self.take(key))
            .map(Option::unwrap_or_default)
            .map_err(|_| self.error(Some(key), "must be a list of texts"))
    }

    /// Refuses any key that was not asked for.
    pub fn finish(&self) -> Result<()> {
        let Some((unknown, value)) = self.entries.iter().next() else { return Ok(()) };
        if value.is_null() || !unknown.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '_' | '-')) {
            let hint = format!(
                "put a space after each colon, and quotes around a token; the keys here are {}",
                self.known.join(", ")
            );
            let complaint = "has an unknown key, not shown because it may be part of a secret";
            return Err(self.error(None, complaint).with_hint(hint));
        }
        let hint = text::did_you_mean(text::closest(unknown, self.known.iter().map(String::as_str)))
            .unwrap_or_else(|| format!("the keys here are {}", self.known.join(", ")));
        Err(self.error(Some(unknown), "is not a known key").with_hint(hint))
    }

    /// A complaint about one key, or about the block itself.
    pub fn error(&self, key: Option<&str>, complaint: &str) -> Diagnostic {
        let path: Vec<&str> = self.path.iter().map(String::as_str).chain(key).collect();
        let subject = if path.is_empty() { "the file".to_owned() } else { format!("`{}`", path.join(".")) };
        Diagnostic::coded(ErrorCode::InvalidSecretReference, format!("{subject} {complaint}"))
            .with_location(self.locate(&path))
    }

    /// The last key of the path that is found at the start of a line, each after the one before.
    fn locate(&self, path: &[&str]) -> Location {
        let mut lines = self.source.lines().zip(1..);
        let mut position = |key: &&str| {
            lines.find_map(|(line, number)| {
                let content = line.trim_start();
                let is_key = content.split_once(':')?.0.trim_matches(['"', '\'', ' ']) == *key;
                is_key.then(|| (number, 1 + line.len() - content.len()))
            })
        };
        let file = self.file.display().to_string();
        match path.iter().map_while(&mut position).last() {
            Some((line, column)) => Location::at(file, line, column),
            None => Location::file(file),
        }
    }
}

//! The format of `bowline.lock`.

use std::collections::BTreeMap;
use std::fmt;

use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode, Location};
use serde::{Deserialize, Serialize};

use crate::{git, version};

const VERSION: u64 = 1;

/// What was asked for. Neither part holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub source: String,
    /// A version, range, tag or git ref; empty if none was given.
    pub requested: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.requested.as_str() {
            "" => f.write_str(&self.source),
            requested => write!(f, "{} `{requested}`", self.source),
        }
    }
}

/// What a [`Key`] resolved to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pin {
    /// A version, tag or commit; empty for a plain file.
    pub resolved: String,
    /// Of the content. A git commit needs none, and its archive's bytes depend on the version of git.
    pub digest: Option<Digest>,
    /// Where a repository's index said the archive is, which saves fetching the index.
    pub url: Option<String>,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.resolved.as_str(), self.digest) {
            (resolved, None) => f.write_str(resolved),
            ("", Some(digest)) => write!(f, "sha256:{:.12}", digest.hex()),
            (resolved, Some(digest)) => write!(f, "{resolved} (sha256:{:.12})", digest.hex()),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u64,
    sources: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    source: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    requested: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    resolved: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum FormatError {
    #[error("the lockfile is damaged")]
    Syntax(Location, #[source] serde_json::Error),
    #[error("the lockfile has format {1}, and this bowline reads format {VERSION}")]
    Newer(Location, u64),
    #[error("the lockfile is damaged: {1} {2}")]
    Entry(Location, Key, &'static str),
}

impl Diagnose for FormatError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Newer(..) => ErrorCode::NewerFormat,
            Self::Syntax(..) | Self::Entry(..) => ErrorCode::InvalidLockfile,
        }
    }

    fn location(&self) -> Option<Location> {
        let (Self::Syntax(location, _) | Self::Newer(location, _) | Self::Entry(location, ..)) = self;
        Some(location.clone())
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Newer(..) => "upgrade bowline".into(),
            _ => "restore it from version control, or delete it and run `bowline lock`".into(),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lockfile(pub BTreeMap<Key, Pin>);

impl Lockfile {
    pub fn parse(file: &str, text: &str) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let syntax = |error: serde_json::Error| {
            FormatError::Syntax(Location::at(file, error.line(), error.column().max(1)).quoting(text), error)
        };
        let Header { version } = serde_json::from_str(text).map_err(syntax)?;
        if version > VERSION {
            return Err(FormatError::Newer(Location::file(file), version).into());
        }
        let mut pins = BTreeMap::new();
        for entry in serde_json::from_str::<Document>(text).map_err(syntax)?.sources {
            let Entry { source, requested, resolved, digest, url } = entry;
            // A plugin may serve a repository under the same scheme. Its charts follow a `#`.
            let is_git = source.starts_with(git::PREFIX) && !source.contains('#');
            let exact = if is_git { git::is_commit(&resolved) } else { digest.is_some() };
            let key = Key { source, requested };
            if !exact {
                return Err(FormatError::Entry(Location::file(file), key, "has no digest or commit").into());
            }
            if pins.insert(key.clone(), Pin { resolved, digest, url }).is_some() {
                return Err(FormatError::Entry(Location::file(file), key, "is listed twice").into());
            }
        }
        Ok(Self(pins))
    }

    pub fn to_text(&self) -> String {
        let entry = |(Key { source, requested }, Pin { resolved, digest, url })| Entry {
            source,
            requested,
            resolved,
            digest,
            url,
        };
        let document =
            Document { version: VERSION, sources: self.0.clone().into_iter().map(entry).collect() };
        serde_json::to_string_pretty(&document).expect("strings and numbers serialise") + "\n"
    }

    pub fn of_source(&self, source: &str) -> impl Iterator<Item = (&Key, &Pin)> {
        self.0.iter().filter(move |(key, _)| key.source == source)
    }

    /// The pin of this request, or else one of the same source whose version the request admits.
    pub fn fitting(&self, key: &Key) -> Option<&Pin> {
        self.0.get(key).or_else(|| {
            let pins: Vec<&Pin> = self.of_source(&key.source).map(|(_, pin)| pin).collect();
            let pin = *version::choose(&key.source, &key.requested, &pins, |pin| &pin.resolved).ok()?;
            (pin.resolved == key.requested || version::is_range(&key.requested)).then_some(pin)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn fault(text: &str) -> String {
        Lockfile::parse("bowline.lock", text).unwrap_err().message.clone()
    }

    #[test]
    fn format_1_reads_whole() {
        let text = include_str!("../../tests/fixtures/format-1.lock");
        let lockfile = Lockfile::parse("bowline.lock", text).unwrap();
        let key =
            Key { source: "oci://registry.example.com/charts/db".to_owned(), requested: "^17".to_owned() };
        assert_eq!(lockfile.fitting(&key).unwrap().to_string(), "17.1.0 (sha256:ba7816bf8f01)");
        assert_eq!(lockfile.to_text(), text);
    }

    #[test]
    fn refuses_what_it_cannot_trust() {
        assert_eq!(
            fault(r#"{"version": 2, "pins": {}}"#),
            "the lockfile has format 2, and this bowline reads format 1"
        );
        assert_eq!(fault("{\n<<<<<<< HEAD\n"), "the lockfile is damaged");
        for entry in [r#"{"source": "oci://a/b"}"#, r#"{"source": "git+ssh://a/b", "resolved": "--help"}"#] {
            let text = format!(r#"{{"version": 1, "sources": [{entry}]}}"#);
            assert!(fault(&text).ends_with("has no digest or commit"));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_written_reads_back(entries in prop::collection::vec(any::<[String; 3]>(), 0..4)) {
            let pin = |resolved| Pin { digest: Some(Digest::of(&resolved)), resolved, url: None };
            let pins = entries.into_iter().map(|[source, requested, resolved]| (Key { source, requested }, pin(resolved)));
            let lockfile = Lockfile(pins.collect());
            prop_assert_eq!(Lockfile::parse("bowline.lock", &lockfile.to_text()).unwrap(), lockfile);
        }
    }
}

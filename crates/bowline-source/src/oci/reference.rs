//! `oci://host/path/chart[:tag][@sha256:…]`.

use std::fmt;

use bowline_core::{Diagnostic, Digest, ErrorCode};

use crate::http::{Address, redact};
use crate::task::Result;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reference {
    /// With its port, if any.
    pub host: String,
    pub repository: String,
    /// Of the manifest.
    pub digest: Option<Digest>,
}

impl Reference {
    /// The reference, and the version that its tag stands for or else `version`.
    pub fn parse(text: &str, version: &str) -> Result<(Self, String)> {
        let invalid = |why: &str| {
            Diagnostic::coded(
                ErrorCode::InvalidSource,
                format!("`{}` is not a valid OCI reference: {why}", redact(text)),
            )
            .with_hint("write oci://HOST/PATH/CHART, with an optional :TAG or @sha256:DIGEST")
        };
        let rest = text.strip_prefix("oci://").unwrap_or(text);
        let (host, path) = rest.split_once('/').ok_or_else(|| invalid("it names no chart"))?;
        if host.contains('@') {
            return Err(invalid("it holds credentials")
                .with_hint("give them as `username` and `password` under `repositories` in stack.yaml"));
        }
        if host.is_empty()
            || host.contains(['?', '#', '\\'])
            || Address::parse(&format!("https://{host}")).is_err()
        {
            return Err(invalid("its host is malformed"));
        }
        let (path, digest) = path.split_once('@').map_or((path, None), |(path, digest)| (path, Some(digest)));
        let digest = digest.map(str::parse).transpose().map_err(|_| invalid("its digest is not SHA-256"))?;
        let (repository, tag) = path.split_once(':').unwrap_or((path, ""));
        if !repository.split('/').all(is_path_component) {
            return Err(invalid("its path may hold only lower-case letters, digits, `.`, `_` and `-`"));
        }
        let tagged = version_of_tag(tag);
        if !tag.is_empty() && !version.is_empty() && tagged != version_of_tag(version) {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSource,
                format!("{} has the tag {tag}, but version `{version}` is asked for", redact(text)),
            )
            .with_hint("give the version in one place"));
        }
        let reference = Self { host: host.to_lowercase(), repository: repository.to_owned(), digest };
        Ok((reference, if tag.is_empty() { version.to_owned() } else { tagged }))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.repository)?;
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

fn is_path_component(component: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    component.starts_with(alphanumeric) && component.chars().all(|c| alphanumeric(c) || "._-".contains(c))
}

/// A tag cannot hold `+`, so Helm writes `_` for it.
pub(super) fn version_of_tag(tag: &str) -> String {
    tag.replace('_', "+")
}

pub(super) fn tag_of_version(version: &str) -> Result<String> {
    let tag = version.replace('+', "_");
    if tag.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        return Ok(tag);
    }
    Err(Diagnostic::coded(
        ErrorCode::InvalidSource,
        format!("`{version}` is neither a version range nor a tag"),
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn the_tag_is_the_version() {
        let (reference, version) =
            Reference::parse("oci://localhost:5000/a/web:1.2.0_b1", "1.2.0+b1").unwrap();
        assert_eq!(
            (reference.to_string().as_str(), version.as_str()),
            ("oci://localhost:5000/a/web", "1.2.0+b1")
        );
        assert!(Reference::parse("oci://localhost/web:1.0.0", "2.0.0").is_err());
    }

    #[test]
    fn refuses_malformed_references() {
        for text in [
            "oci://host",
            "oci://host/",
            "oci:///web",
            "oci://host/../web",
            "oci://host/Web",
            "oci://host/web@md5:0",
        ] {
            assert!(Reference::parse(text, "").is_err(), "{text}");
        }
        assert!(!Reference::parse("oci://me:HUSH@host/web", "").unwrap_err().to_string().contains("HUSH"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_read_prints_as_the_same_reference(text in "oci://[a-c:.@?]{0,4}/[a-c/:._@é-]{0,8}") {
            if let Ok((reference, _)) = Reference::parse(&text, "") {
                prop_assert_eq!(Reference::parse(&reference.to_string(), "").unwrap().0, reference);
            }
        }
    }
}

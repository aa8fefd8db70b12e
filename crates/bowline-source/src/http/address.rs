//! URLs, which may carry credentials in their user part and in their query.

use std::fmt;

use base64::Engine;
use bowline_core::secret::redact;
use bowline_core::{Diagnostic, Digest, ErrorCode, Secret, dns};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::task::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Login {
    pub username: String,
    pub password: Secret,
}

impl Login {
    pub fn new(username: &str, password: &str) -> Self {
        Self { username: username.to_owned(), password: Secret::new(password) }
    }

    /// The value of an `Authorization` header.
    pub fn basic(&self) -> Secret {
        let pair = format!("{}:{}", self.username, self.password.expose());
        Secret::new(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
    }
}

/// A URL that prints without its user part and its query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address(Box<Url>);

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        Url::parse(text).map(Box::new).map(Self).map_err(|error| {
            Diagnostic::coded(ErrorCode::InvalidSource, format!("`{}` is not a valid URL", redact(text)))
                .with_cause(error)
        })
    }

    pub fn require_http(self) -> Result<Self> {
        if self.is_http() {
            return Ok(self);
        }
        Err(Diagnostic::coded(
            ErrorCode::InvalidSource,
            format!("`{self}` is not an http:// or https:// URL"),
        ))
    }

    pub fn is_http(&self) -> bool {
        matches!(self.0.scheme(), "http" | "https")
    }

    /// The address with something added to the name of its file.
    pub fn with_suffix(&self, suffix: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{suffix}", self.0.path()));
        Self(url)
    }

    pub fn file_name(&self) -> String {
        percent_decode_str(self.0.path().rsplit('/').next().unwrap_or_default()).decode_utf8_lossy().into()
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn join(&self, reference: &str) -> Result<Self> {
        self.0.join(reference).map(Box::new).map(Self).map_err(|error| {
            Diagnostic::coded(
                ErrorCode::SourceFailed,
                format!("`{}`, given by {self}, is not a valid URL", redact(reference)),
            )
            .with_cause(error)
        })
    }

    /// Resolves a reference with this address as a folder. A relative one inherits the query.
    pub fn below(&self, reference: &str) -> Result<Self> {
        let mut folder = self.0.clone();
        folder.set_path(&format!("{}/", self.0.path().trim_end_matches('/')));
        let mut resolved = Self(folder).join(reference)?;
        if Url::parse(reference).is_err() && self.0.query().is_some() {
            resolved.0.set_query(self.0.query());
        }
        Ok(resolved)
    }

    pub fn with_segments<'a>(mut self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        if let Ok(mut path) = self.0.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self
    }

    pub fn with_query(mut self, pairs: &[(&str, &str)]) -> Self {
        self.0.query_pairs_mut().extend_pairs(pairs);
        self
    }

    pub fn login(&self) -> Option<Login> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        (!self.0.username().is_empty() || self.0.password().is_some())
            .then(|| Login::new(&decode(self.0.username()), &decode(self.0.password().unwrap_or_default())))
    }

    pub fn without_login(&self) -> Self {
        let mut url = self.0.clone();
        // These fail only for URLs that cannot have a user part.
        let _ = (url.set_password(None), url.set_username(""));
        Self(url)
    }

    /// The text, if nothing in it could be a credential.
    pub fn public_text(&self) -> Option<String> {
        self.0.query().is_none().then(|| self.to_string())
    }

    /// Tells this resource from others in a lockfile. The query may be a credential, so its digest stands in.
    pub fn identity(&self) -> String {
        match self.0.query() {
            Some(query) => format!("{self}?{:.16}", Digest::of(query).hex()),
            None => self.to_string(),
        }
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(dns::is_loopback)
    }

    /// Whether credentials meant for this address may go to `other`: the same scheme, host and port,
    /// or the same host's step from port 80 up to TLS on 443.
    pub fn shares_credentials_with(&self, other: &Self) -> bool {
        let default_ports = self.0.port().is_none() && other.0.port().is_none();
        let is_same_service = self.0.scheme() == other.0.scheme() && self.0.port() == other.0.port();
        let steps_up = self.is_http() && other.is_https() && default_ports;
        self.0.host() == other.0.host() && (is_same_service || steps_up)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_login().0[..Position::AfterPath])
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn address(text: &str) -> Address {
        Address::parse(text).unwrap()
    }

    #[test]
    fn a_relative_reference_inherits_the_query() {
        let repository = address("https://a.example/charts?token=1");
        for (reference, resolved) in [
            ("x-1.tgz", "https://a.example/charts/x-1.tgz?token=1"),
            ("../x-1.tgz", "https://a.example/x-1.tgz?token=1"),
            ("https://b.example/x-1.tgz", "https://b.example/x-1.tgz"),
        ] {
            assert_eq!(repository.below(reference).unwrap().url().as_str(), resolved);
        }
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        for (from, to, shared) in [
            ("https://a.example/x", "https://a.example:443/y", true),
            ("http://a.example/x", "https://a.example/y", true),
            ("https://a.example/x", "http://a.example/x", false),
            ("https://a.example/x", "https://a.example:8443/x", false),
            ("s3://bucket/x", "s3://bucket/y", true),
            ("s3://a.example/x", "https://a.example/x", false),
            ("https://a.example/x", "https://cdn.a.example/x", false),
        ] {
            assert_eq!(address(from).shares_credentials_with(&address(to)), shared, "{from} to {to}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_password_or_query_is_shown(scheme in "https|oci|git\\+ssh", odd in "[a-z/?#:% ]{0,6}") {
            let text = format!("{scheme}://me:x{odd}HUSH@a.example/path?token=HUSH");
            let shown = Address::parse(&text).map_or_else(|error| error.to_string(), |url| url.identity());
            prop_assert!(!shown.contains("HUSH") && !redact(&text).contains("HUSH"), "{shown}");
        }
    }
}

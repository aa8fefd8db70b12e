//! An entry of a stack's `repositories`.

use bowline_core::Secret;
use serde::{Serialize, Serializer};

use crate::json;

/// A chart repository or registry, and how to log in to it. Each text may be a reference to a secret.
///
/// Files are as written, and so relative to the stack's root.
#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub url: String,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub plain_http: bool,
    /// Whether the login also goes to other hosts that the index names.
    pub pass_credentials: bool,
    /// Whether its charts need a provenance file that a key of `keyring` has signed.
    pub verify: bool,
    pub keyring: Option<String>,
}

/// As its URL alone, since plans end up in logs and records.
impl Serialize for Repository {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::reference(&self.url, serializer)
    }
}

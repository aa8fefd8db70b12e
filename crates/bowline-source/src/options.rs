//! The settings of a run's sources.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::{Limits, Secret};
use bytes::Bytes;

use crate::{Environment, Repository, RetryPolicy, SealedSources, Secrets, StaleArchives};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub environment: Environment,

    /// Use the cache alone.
    pub offline: bool,
    /// The stack's, by name.
    pub repositories: BTreeMap<String, Repository>,
    /// Resolves the references in `repositories`, and knows the folder that their paths start from.
    pub secrets: Secrets,
    /// Where the lockfile is, or would be. It is obeyed if it exists.
    pub lockfile: Option<PathBuf>,
    pub limits: Limits,
    pub flags: Flags,
    pub retry: RetryPolicy,
    /// Hides secrets in the trace of a request.
    pub mask: bowline_net::Mask,
    pub stale_archives: StaleArchives,
    /// The definitions and manifests of a stack that was built in code, under the paths that it names them by.
    pub in_memory: BTreeMap<PathBuf, Bytes>,
    /// With these, nothing else is read, fetched or run.
    pub sealed: Option<Arc<SealedSources>>,
}

/// The source flags of `helm template`.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The repository in which every chart reference is a name.
    pub repo: Option<String>,
    /// With `password`, sent for the chart asked for, never for its dependencies or for values.
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub insecure_skip_tls_verify: bool,
    pub plain_http: bool,
    /// Send credentials to whichever host the repository's index names.
    pub pass_credentials: bool,
    /// With no version given, take pre-releases too.
    pub devel: bool,
}

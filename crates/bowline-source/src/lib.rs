//! Where charts, manifests, values and secrets come from: folders, repositories, registries, git and providers.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod artifact;
mod built;
mod cache;
pub mod confinement;
mod dependencies;
mod fetch;
mod files;
mod folder;
mod git;
mod http;
mod locate;
mod lock;
mod manifests;
mod oci;
mod options;
mod plugin;
pub mod program;
mod provenance;
mod reach;
mod remote;
mod repository;
mod sealed;
mod secrets;
mod settings;
mod signature;
mod sources;
mod task;
mod vendored;
mod version;

pub use artifact::{fetched_by_flux, missing_from_artifact};
pub use bowline_net::{Environment, RetryPolicy};
pub use bowline_stack::Repository;
pub use dependencies::without_dependency_logins;
pub use files::{read_file, replace_file};
pub use git::{Head, changed_files, head, repository_root};
pub use http::redact;
pub use locate::ChartRequest;
pub use lock::{Change, LOCKFILE, LockRequest, Locked, lock};
pub use manifests::{ManifestsRequest, kustomized};
pub use options::{Flags, Options};
pub use provenance::{Connection, Credentials, Provenance};
pub use reach::{Follower, Reach};
pub use sealed::SealedSources;
pub use secrets::{
    CIPHERTEXT, Decrypted, DecryptedDocument, LITERAL, SecretOptions, Secrets, Unsupported, escape,
    escape_all, files_named_in, may_hold_reference, read_values, reference_in, refuse_template, unescape,
    unwritten_reference,
};
pub use sources::{Loaded, Sources};
pub use vendored::StaleArchives;
pub use version::Newer;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

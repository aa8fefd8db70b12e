//! The bundles, keys and signatures of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod archive;
mod bundle;
mod document;
mod key;

pub use archive::{Archive, ArchiveError, File, write_atomically};
pub use bundle::Bundle;
pub use key::{PrivateKey, PublicKey};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

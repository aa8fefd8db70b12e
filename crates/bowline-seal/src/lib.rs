//! The bundles, keys and signatures of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod archive;
mod bundle;
mod document;
mod inputs;
mod key;
mod plan;
mod sealed;

pub use archive::{Archive, ArchiveError, File};
pub use bundle::{Bundle, unusable};
pub use inputs::{ChartFiles, Inputs, Purpose};
pub use key::{PrivateKey, PublicKey};
pub use plan::{Binding, Pruning, SealedNode, SealedPlan, SeenRevision, Selection, Sighting};
pub use sealed::{FileNames, PLAN_BUNDLE, Sealed};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

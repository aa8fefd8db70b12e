//! Helm charts, their values and their rendering for bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod ahead;
mod archive;
mod chart;
mod cluster;
mod coalesce;
mod entropy;
mod glob;
mod ignore;
mod ignored_nulls;
mod load;
mod manifest;
mod metadata;
mod objects;
mod patch;
mod post_render;
mod record;
mod render;
mod rendered;
mod resolve;
mod schema;
pub mod values;

pub use bowline_template::OnFailure;
pub use chart::Chart;
pub use cluster::{Cluster, InvalidKubeVersion, KubeVersion, Offline};
pub use coalesce::NullRules;
pub use entropy::Entropy;
pub use ignore::{Ignore, IgnoreError};
pub use manifest::{
    Document, Hook, HookEvent, KindRank, install_rank, join_manifest, split_manifest, uninstall_rank,
};
pub use metadata::{Dependency, Lock, Maintainer, Metadata};
pub use patch::Patcher;
pub use post_render::PostRenderer;
pub use render::{Options, Release, render};
pub use rendered::{CrdFile, NoSuchTemplate, Output, Rendered};
pub use schema::SchemaLoader;
pub use values::Values;

/// The same cases in every run, and no files written.
#[cfg(test)]
fn property_config() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

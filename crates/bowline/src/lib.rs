//! Deploy Helm releases to Kubernetes as one dependency graph.
//!
//! The `bowline` command reaches stacks and clusters through this crate. It offers no interface to other
//! programs yet: use the command and its `--output json`.

/// What the `bowline` command is built on. It may change in any release.
#[doc(hidden)]
pub mod unstable;

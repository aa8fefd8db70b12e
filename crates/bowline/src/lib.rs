//! Deploy Helm releases to Kubernetes as one dependency graph.
//!
//! This crate is internal to bowline: its interface may change in any release.

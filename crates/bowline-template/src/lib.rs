//! Go templates, Sprig and Helm's YAML rules for bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

pub mod semver;

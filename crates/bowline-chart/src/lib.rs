//! Helm charts, their values and their rendering for bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

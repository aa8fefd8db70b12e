//! The driver that runs a bowline plan against clusters.
//!
//! This crate is internal to bowline: its interface may change in any release.

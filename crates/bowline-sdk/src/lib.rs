//! The typed compositions that the `bowline` crate exports.
//!
//! This crate is internal to bowline: its interface may change in any release.

//! Pinned downloads of the programs that the sandbox and the tests run.
//!
//! This crate is internal to bowline: its interface may change in any release.

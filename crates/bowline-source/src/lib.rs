//! Chart sources, the download cache and the lockfile of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

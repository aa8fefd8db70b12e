//! The bundles, keys and signatures of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

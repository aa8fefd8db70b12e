//! Stack files, the plan and the scheduler of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

//! The macros of bowline's typed compositions.
//!
//! This crate is internal to bowline: its interface may change in any release.

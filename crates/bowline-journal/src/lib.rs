//! The journal of bowline's runs, and its audit.
//!
//! This crate is internal to bowline: its interface may change in any release.

//! Pinned downloads of the programs that the sandbox and the tests run.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod cache;
mod download;
mod error;
mod program;
mod store;
mod unpack;

pub use error::Error;
pub use program::Program;
pub use store::{Progress, Store};

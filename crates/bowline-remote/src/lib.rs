//! bowline's agent, its client, and the live events of a run.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod address;
pub mod agent;
mod client;
mod http;
pub mod live;
pub mod protocol;
mod token;

pub use address::listen_address;
pub use bowline_net::Tls;
pub use client::{Client, Connection, Messages};

type Result<T, E = bowline_core::Diagnostic> = std::result::Result<T, E>;

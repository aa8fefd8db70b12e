//! What the crates that talk to servers share: one HTTP client builder, one table of status codes, one retry loop,
//! and a map that does each fetch once.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod class;
mod client;
mod environment;
mod once;
mod retry;
mod tls;

pub use class::{status_class, status_code, tls_fault, transport_class, transport_code, transport_hint};
pub use client::client_builder;
pub use environment::Environment;
pub use once::OnceMap;
pub use retry::{RetryPolicy, if_retryable};
pub use tls::Tls;

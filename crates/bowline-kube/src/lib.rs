//! The Kubernetes client, shared watches, change sets and readiness of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod client;
mod config;
mod error;
mod resource;
mod snapshot;
mod throttle;
mod verbs;
mod watch;

pub use client::{Client, Notice};
pub use config::{ConfigError, Target};
pub use error::{ApiError, Fault, Status};
pub use resource::{Collection, Resource};
pub use snapshot::Snapshot;
pub use throttle::RateLimit;
pub use verbs::{Listing, Patch};
pub use watch::{Change, Watch};

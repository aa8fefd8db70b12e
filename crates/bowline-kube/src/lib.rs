//! The Kubernetes client, shared watches, change sets and readiness of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod admission;
mod cache;
pub mod change;
mod client;
mod cluster;
mod config;
mod discovery;
mod error;
mod fence;
pub mod json;
pub mod kinds;
pub mod kro;
mod login;
mod nulls;
pub mod object;
mod readiness;
mod resource;
mod retry;
mod snapshot;
mod throttle;
mod transport;
mod verbs;
pub mod wait;
mod watch;

pub use client::{Client, Notice};
pub use cluster::{Cluster, Reach};
pub use config::Target;
pub use discovery::{Catalog, served_by};
pub use error::{ApiError, Fault, Status};
pub use fence::Fence;
pub use kube::Config;
pub use readiness::stall::{Grace, has_ended};
pub use readiness::stateful_pods::Predecessor;
pub use readiness::{Goal, Readiness, readiness};
pub use resource::{Collection, Resource};
pub use snapshot::Snapshot;
pub use throttle::RateLimit;
pub use verbs::{Listing, Patch, ServerVersion};
pub use watch::{Change, Watch};

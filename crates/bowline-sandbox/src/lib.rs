//! A local Kubernetes control plane for bowline: a real etcd, API server and controller manager, and a
//! stand-in node that runs no container.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod control_plane;
mod error;
mod folder;
mod kinds;
pub mod named;
mod node;
mod options;
mod task;
mod throwaway;

pub use bowline_programs::Progress;
pub use error::Error;
pub use options::{Options, Webhooks};
pub use throwaway::Sandbox;

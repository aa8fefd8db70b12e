//! Deploy Helm releases, manifests and typed compositions to Kubernetes as one dependency graph.
//!
//! | Feature | Gives | |
//! |---|---|---|
//! | `engine` | The `stack` module, and all else that reaches a chart source or a cluster | default |
//! | `sandbox` | Runs against a local control plane | |

mod error;
#[cfg(feature = "engine")]
pub mod stack;
/// What the `bowline` command is built on. It may change in any release.
#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod unstable;

pub use bowline_core::{Diagnostic, ErrorClass, Location, NodeId, ObjectRef, event};

pub use self::error::{Error, Result};

//! Ids, object references, the graph, diagnostics and events: what every bowline crate shares.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod code;
pub mod dag;
pub mod diagnostic;
pub mod digest;
pub mod dns;
pub mod duration;
pub mod event;
pub mod field;
pub mod id;
pub mod limit;
pub mod object;
pub mod paste;
pub mod secret;
pub mod sync;
pub mod text;

pub use code::ErrorCode;
pub use dag::{Cycle, Dag};
pub use diagnostic::{Diagnose, Diagnostic, ErrorClass, Location, Retryable};
pub use digest::{Digest, Hasher};
pub use id::NodeId;
pub use limit::{Limit, LimitExceeded, Limits};
pub use object::ObjectRef;
pub use secret::Secret;

//! What an observer hears of a run. Secrets are masked.
//!
//! A later release may add a kind of event, or a field to one, so a pattern needs its `..`:
//!
//! ```
//! use bowline::event::{Event, EventKind};
//!
//! fn hear(event: &Event) {
//!     if let EventKind::NodeSucceeded { node, outcome, .. } = &event.kind {
//!         println!("{node}: {outcome}");
//!     }
//! }
//! ```
//!
//! ```compile_fail,E0638
//! # use bowline::event::{Event, EventKind};
//! fn hear(event: &Event) {
//!     if let EventKind::NodeSucceeded { node, outcome } = &event.kind {}
//! }
//! ```
//!
//! To test an observer, deserialise its events from lines of `bowline apply --output json`.

pub use bowline_core::event::{
    Command, Event, EventKind, ObjectChange, Outcome, Phase, PlannedNode, RunStatus, SkipReason,
    TargetCluster,
};

//! The driver that runs a bowline plan against clusters, and the executor of each kind of node.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod connect;
mod context;
mod driver;
mod events;
mod faults;
mod hooks;
mod mask;
mod offline;
mod prepare;
mod release;
mod run;
mod select;
mod session;
mod verify;

pub use connect::{Access, Sandboxes};
pub use context::Context;
pub use events::{Events, Observer};
pub use offline::{plan, template};
pub use release::inputs::{Inputs, chart_request, value_origins};
pub use release::render::{Occasion, render};
pub use release::{Revision, history};
pub use run::{Loss, Options, Run};

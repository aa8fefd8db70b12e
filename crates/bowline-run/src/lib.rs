//! The driver that runs a bowline plan against clusters, and the executor of each kind of node.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod binding;
mod claims;
mod composition;
mod connect;
mod context;
mod diff;
mod driver;
mod events;
mod executor;
mod faults;
mod feed;
mod guard;
mod handoff;
mod history;
mod hooks;
mod inventory;
mod items;
mod journal;
mod lock;
mod manifests;
mod marks;
mod mask;
mod offline;
mod outline;
mod outputs;
mod packing;
mod prepare;
mod release;
mod removed;
mod run;
mod select;
mod session;
mod verify;

pub use binding::{Sightings, sight};
pub use composition::{Library, validate_definitions};
pub use connect::{Access, Sandboxes};
pub use context::Context;
pub use diff::model::{
    Diff, FieldDiff, FieldFlag, GENERATED, HookRun, NodeAction, NodeDiff, ObjectAction, ObjectDiff, Totals,
};
pub use events::{Events, Observer};
pub use executor::{Executor, Work};
pub use handoff::{FluxOptions, Gap, Handoff, handoff_flux};
pub use history::{Revision, history};
pub use inventory::{Condition, Records, StoredInstance};
pub use journal::{JournalOptions, Sequel};
pub use manifests::{fetch_manifests, manifests_request, read_manifests};
pub use offline::{KNOWN_AT_APPLY, plan, template, validate};
pub use outputs::{Outputs, has_outputs, read_outputs};
pub use release::inputs::{Inputs, chart_request, value_origins};
pub use release::render::{Occasion, render};
pub use run::{Loss, Options, Run, Scrutiny};

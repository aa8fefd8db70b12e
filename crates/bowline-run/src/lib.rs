//! The driver that runs a bowline plan against clusters, and the executor of each kind of node.
//!
//! This crate is internal to bowline: its interface may change in any release.

// Proving the engine's futures `Send` goes deep.
#![recursion_limit = "256"]

mod cluster;
mod context;
mod handoff;
mod inspect;
mod kinds;
mod node;
mod run;
mod store;

pub use cluster::access::{Access, ClientPool, Sandboxes};
pub use context::credentials::{credentials_in, is_credential};
pub use context::diff::{
    ChartChange, ChartVersion, Diff, FieldDiff, FieldFlag, GENERATED, HookRun, NodeAction, NodeDiff,
    ObjectAction, ObjectDiff, Totals, VariableValue,
};
pub use context::events::{Events, Observer};
pub use context::library::Library;
pub use context::secrecy::substitute::look_alike;
pub use context::{Context, variables};
pub use handoff::{FluxOptions, Gap, Handoff, Rights, handoff_flux, rights_of};
pub use inspect::history::{Revision, history};
pub use inspect::list::{Health, NodeStatus, list};
pub use inspect::offline::{plan, template, validate};
pub use inspect::outdated::{Outdated, outdated};
pub use inspect::records::{Condition, Records, StoredInstance};
pub use inspect::test::{NodeTests, test};
pub use inspect::values::{Disclosure, value_origins, values};
pub use kinds::chart::inputs::{Inputs, chart_request};
pub use kinds::chart::render::{RenderContext, render};
pub use kinds::chart::test_hooks::TestRun;
pub use kinds::composition::charts::inner_charts;
pub use kinds::composition::validate_definitions;
pub use kinds::manifests::{fetch_manifests, manifests_request, read_manifests};
pub use kinds::outputs::Outputs;
pub use node::outputs::{has_outputs, read_outputs};
pub use run::binding::{Sightings, sight};
pub use run::executor::{Executor, Work};
pub use run::journal::{JournalOptions, ResumeMode};
pub use run::parameters::sealable_overrides;
pub use run::{DiffMode, Loss, Options, Run};

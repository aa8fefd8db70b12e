//! The journal of bowline's runs, and its audit.
//!
//! A [`Writer`] stores one run: its [`RunRecord`] and its events, each chained to the one before. All else is
//! worked out from those two when a [`StoredRun`] is read, so nothing is shown that the chain does not cover.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod audit;
mod causes;
mod chain;
mod error;
mod export;
mod folder;
pub mod html;
mod input;
mod raw;
mod record;
mod store;
mod stored;
mod summary;
mod writer;

pub use audit::{Audit, AuditOptions};
pub use causes::FailureCluster;
pub use chain::Integrity;
pub use export::{Tags, export_refusal, is_export};
pub use folder::{DATABASE, DEFAULT_FOLDER, make_folder};
pub use input::EffectiveInput;
pub use raw::RawRun;
pub use record::{ClusterIdentity, Progress, Provenance, RecordedNode, RunRecord};
pub use store::{Journal, Retention};
pub use stored::{StoredRun, Written};
pub use summary::{NodeStatus, NodeSummary, RunEntry, Status, Step, StepStatus, Summary, Totals};
pub use writer::Writer;

/// The id of a run that is given none: the time, in a form that suits a file's name.
pub fn new_run_id() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S%.9fZ").to_string()
}

//! What differs between the kinds of node.

pub(crate) mod chart;
pub(crate) mod composition;
pub(crate) mod dry_run;
pub(crate) mod inputs;
pub(crate) mod inventory;
pub(crate) mod manifests;

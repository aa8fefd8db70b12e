//! The records in which a cluster keeps the revisions of a node.

pub(crate) mod helm;
pub(crate) mod inventory;
pub(crate) mod packing;

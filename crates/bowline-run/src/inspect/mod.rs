//! The commands that only read.

pub(crate) mod history;
pub(crate) mod offline;
pub(crate) mod records;

//! The life of one node, whatever its kind.

pub(crate) mod describe;
pub(crate) mod diff;
pub(crate) mod outputs;
pub(crate) mod redact;
pub(crate) mod render;
pub(crate) mod verify;

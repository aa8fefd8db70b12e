//! What a run would change, found by planning each node as `apply` does and carrying nothing out.

mod describe;
mod lookout;
pub mod model;
mod redact;
mod walk;

pub(crate) use self::describe::{describe, stack_hooks};
pub(crate) use self::lookout::{Foresight, Lookout, expected_object, keep_as_warnings};
pub(crate) use self::walk::Walk;

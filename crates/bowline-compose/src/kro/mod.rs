//! What has to hold before a definition is given to kro.

mod changes;
mod features;

pub use self::changes::{BreakingChange, breaking_changes};
pub use self::features::{Installation, Version, deletion_hazards, unsupported};

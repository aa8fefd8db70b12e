//! What a run would change, and what it takes to show that.

use bowline_core::Limits;
pub use bowline_core::secret::MASK;
pub use bowline_run::{DiffMode, GENERATED};
use bowline_template::yaml::{self, Dialect};
use serde_json::Value;

pub use crate::diff::*;

/// JSON for a value that is beyond the limits on YAML.
pub fn yaml_text(value: &Value) -> String {
    yaml::to_string(&value.into(), Dialect::Pretty, &Limits::default())
        .unwrap_or_else(|_| format!("{value:#}"))
}

//! The `chart` object of a release record.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Diagnostic;
use bowline_template::Value;
use serde_json::{Value as Json, json};

use crate::chart::{Chart, File};
use crate::metadata::Lock;
use crate::resolve::{Defaults, resolve};
use crate::values::Values;

impl Chart {
    /// The chart as Helm stores it for these values: no subcharts, but the defaults of the enabled ones.
    pub fn record(&self, values: &Values) -> Result<Json, Diagnostic> {
        let root = resolve(self, values, &mut BTreeSet::new())?;
        let defaults = match &root.defaults {
            Defaults::Folded(folded) => Value::Map(folded.clone()).to_json(&self.limits)?,
            Defaults::Own | Defaults::Unread => json!(self.default_values()?),
        };
        Ok(Json::from_iter([
            ("metadata", json!(root.metadata())),
            ("lock", json!(self.lock.as_ref().map(with_readable_time))),
            ("templates", self.templates.iter().map(stored).collect()),
            ("values", defaults),
            ("schema", self.schema.as_ref().map(|schema| BASE64_STANDARD.encode(&schema.file.data)).into()),
            ("files", self.files.iter().map(stored).collect()),
        ]))
    }
}

fn stored(file: &File) -> Json {
    Json::from_iter([("name", file.name.clone()), ("data", BASE64_STANDARD.encode(&file.data))])
}

/// Helm cannot read a record at all if this time is not in RFC 3339 form.
fn with_readable_time(lock: &Lock) -> Lock {
    let generated: jiff::Timestamp = lock.generated.parse().unwrap_or_default();
    Lock { generated: generated.to_string(), ..lock.clone() }
}

//! One run as the journal stores it, so that it can be verified and exported on another machine.

use std::path::{Path, PathBuf};

use bowline_core::Diagnostic;
use bowline_core::event::Event;
use serde::{Deserialize, Serialize};

use crate::StoredRun;
use crate::chain::{Integrity, Link, Row};
use crate::error::Doing;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawRun {
    /// The journal that it is from.
    pub(crate) path: PathBuf,
    pub(crate) row: Row,
    pub(crate) record: String,
    pub(crate) links: Vec<Link>,
    pub(crate) is_alive: bool,
}

impl RawRun {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One that fails its checks is read too, and says so.
    pub fn read(&self) -> Result<StoredRun, Diagnostic> {
        let record = Doing::Read.on(&self.path, || Ok(serde_json::from_str(&self.record)?))?;
        let integrity = Integrity::check(&self.row, &self.record, &self.links);
        Ok(StoredRun::new(record, events_in(&self.links), integrity, self.is_alive))
    }
}

/// One that does not read is damaged, which the chain shows, or of a kind that a later version added.
pub(crate) fn events_in(links: &[Link]) -> Vec<Event> {
    links.iter().filter_map(|link| serde_json::from_str(&link.body).ok()).collect()
}

//! What only a factory in kro mode has.

use bowline_run::Records;

use super::instance::Found;
use super::{Check, Core, Factory};
use crate::Result;

impl<S, T> Factory<S, T> {
    /// What kro says of the ResourceGraphDefinition: `Healthy` once it is Active, `Degraded` until then, and
    /// `Failed` if kro refuses it. `None` if the cluster does not have it.
    pub async fn definition_status(&self) -> Result<Option<Check>> {
        self.core.with_records("all", async |records| Ok(records.definition().await?.map(Check::of))).await
    }
}

impl Core {
    /// The instances that something other than bowline has created, such as kubectl or Flux.
    pub(super) async fn strangers(&self, records: &Records<'_>) -> Result<Vec<Found>> {
        if self.mode.is_direct() {
            return Ok(Vec::new());
        }
        let strangers = records.strangers().await?.into_iter();
        Ok(strangers
            .map(|(name, spec, condition)| Found::new(name, spec, Ok(condition), Vec::new()))
            .collect())
    }
}

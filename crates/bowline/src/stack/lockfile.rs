//! Pinning a stack's remote sources.

use bowline_core::event::Command;

use super::Stack;
use crate::{Error, Result};

/// What [`Stack::write_lockfile`] does with the pins that `bowline.lock` has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pins {
    /// Keeps those that still fit.
    Keep,
    /// Resolves everything afresh.
    Update,
}

impl Stack {
    /// Pins the remote sources of every node, selected or not, under every profile. Gives a line for each change.
    pub async fn write_lockfile(&self, pins: Pins) -> Result<Vec<String>> {
        self.call(Command::Apply, async |call| {
            let changes = call.loaded.lock(pins == Pins::Update).await.map_err(Error::of)?;
            Ok(changes.iter().map(ToString::to_string).collect())
        })
        .await
    }
}

//! What a node gives to others.

use std::collections::{BTreeMap, BTreeSet};

use bowline_core::Diagnostic;
use bowline_core::secret::MASK;
use bowline_kube::object::Live;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::context::secrecy::Secrecy;

#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub values: Map<String, Value>,
    /// The names of those that hold a secret, in whole or in part.
    pub secret: BTreeSet<String>,
    /// What each of the others waits for.
    pub missing: BTreeMap<String, Diagnostic>,
}

impl Outputs {
    pub fn masked(&self) -> Map<String, Value> {
        let shown = |(name, value): (&String, &Value)| {
            (name.clone(), if self.secret.contains(name) { MASK.into() } else { value.clone() })
        };
        self.values.iter().map(shown).collect()
    }
}

/// What a node has in the cluster.
#[derive(Default)]
pub(crate) struct Applied {
    pub objects: Vec<Live>,
    /// A composition's status.
    pub status: Option<Outputs>,
    pub secrecy: Secrecy,
    /// When the deployed revision began, if the node has just been applied.
    pub revised: Option<Timestamp>,
}

impl Applied {
    /// With nothing known of their secret fields yet.
    pub(crate) fn new(objects: Vec<Live>, status: Option<Outputs>) -> Self {
        Self { objects, status, secrecy: Secrecy::default(), revised: None }
    }
}

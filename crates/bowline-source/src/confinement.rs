//! What a run may do on an agent's machine.
//!
//! An agent starts a process for each run, and gives it this in a variable. So each place that would read a file
//! or start a program for a bundle can ask, with nothing but the [`Environment`] that it has anyway.

use std::collections::BTreeSet;
use std::fmt;

use bowline_core::{Diagnostic, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::Environment;
use crate::task::Result;

/// Something that a bundle can have run, as an agent's configuration names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    ScriptHooks,
    KubectlHooks,
    HttpHooks,
    PostRenderers,
    /// A Helmfile project's, which run kustomize.
    Transformers,
    Sops,
    /// The program `vals`, for references that name nothing on the machine.
    Vals,
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Confinement {
    pub allow: BTreeSet<Capability>,
    /// The stack and the profile that the signing key was checked for.
    pub stack: String,
    pub profile: Option<String>,
    /// The only context that the bundle may name.
    pub context: Option<String>,
    /// For the run's record.
    pub requested_by: String,
}

impl Confinement {
    pub const VARIABLE: &str = "BOWLINE_CONFINEMENT";

    /// `None` outside an agent. A value that cannot be read allows nothing.
    pub fn of(environment: &Environment) -> Option<Self> {
        environment.text(Self::VARIABLE).map(|text| serde_json::from_str(text).unwrap_or_default())
    }
}

/// Fails if an agent's configuration does not allow `what`, which is a phrase such as "the hook `migrate`".
pub fn require(environment: &Environment, capability: Capability, what: &str) -> Result<()> {
    if Confinement::of(environment).is_none_or(|confinement| confinement.allow.contains(&capability)) {
        return Ok(());
    }
    Err(Diagnostic::coded(ErrorCode::NotAllowed, format!("the agent does not allow {what}"))
        .with_hint(format!("its operator can add `{capability}` to `allow` in the grant for this key")))
}

/// Fails on an agent, where no bundle may choose a file, a variable or whom credentials are sent to.
pub fn refuse_local(environment: &Environment, what: &str, hint: &str) -> Result<()> {
    if Confinement::of(environment).is_none() {
        return Ok(());
    }
    Err(Diagnostic::coded(ErrorCode::NotAllowed, format!("the agent refuses {what}")).with_hint(hint))
}

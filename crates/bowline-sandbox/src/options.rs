use std::env;
use std::path::{self, PathBuf};

use bowline_programs::Store;

use crate::Error;

pub(crate) const ROOT_VARIABLE: &str = "BOWLINE_SANDBOX_DIR";

/// Where sandboxes keep their state, where their programs come from, and what they call.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) root: PathBuf,
    pub(crate) programs: Store,
    pub(crate) webhooks: Webhooks,
}

/// What a sandbox does about admission webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Webhooks {
    Skipped,
    /// Those with a loopback `url` are called. Any other cannot be reached, and its `failurePolicy` decides.
    Loopback,
}

impl Options {
    pub fn new(root: impl Into<PathBuf>, programs: Store) -> Self {
        Self { root: root.into(), programs, webhooks: Webhooks::Skipped }
    }

    pub fn with_webhooks(self, webhooks: Webhooks) -> Self {
        Self { webhooks, ..self }
    }

    /// Follows `BOWLINE_SANDBOX_DIR` and the variables of [`Store::from_env`].
    pub fn from_env() -> Result<Self, Error> {
        let variable = |name| path::absolute(env::var_os(name)?).ok();
        let state_home =
            || variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
        let root = variable(ROOT_VARIABLE).or_else(|| Some(state_home()?.join("bowline/sandboxes")));
        Ok(Self::new(root.ok_or(Error::NoRoot)?, Store::from_env()?))
    }
}

//! The executor for Helm releases.

mod answers;
mod apply;
mod compare;
mod content;
pub(crate) mod draft;
mod fingerprint;
mod foresee;
mod hooks;
pub(crate) mod inputs;
mod listing;
mod progress;
pub(crate) mod record;
mod recover;
mod rejoin;
pub(crate) mod render;
mod revision;
mod rollback;
pub(crate) mod store;
mod uninstall;

use bowline_core::Diagnostic;
use bowline_kube::change::{OnLoss, Owner, Policy};

use self::store::{History, Store};
use crate::session::Session;

/// Under any other name, bowline's fields would conflict with those of a later `helm upgrade`.
pub(crate) const FIELD_MANAGER: &str = "helm";

/// One release, with what it takes to change it.
pub(crate) struct Release<'a> {
    session: &'a Session<'a>,
    owner: Owner,
    store: Store<'a>,
}

impl<'a> Release<'a> {
    pub(crate) fn new(session: &'a Session<'a>) -> Self {
        let node = session.node;
        let owner = Owner::release(&node.namespace, &node.name);
        Self { session, owner, store: Store::new(session) }
    }

    fn selector(&self) -> &'static str {
        self.owner.selector()
    }

    /// The history as the run first saw it, or with `fresh` as it is now.
    pub(crate) async fn history(&self, fresh: bool) -> Result<History, Diagnostic> {
        if fresh { self.store.read().await } else { self.store.surveyed().await }
    }

    fn policy(&self, otherwise: OnLoss) -> Policy<'static> {
        self.session.policy(FIELD_MANAGER, otherwise)
    }
}

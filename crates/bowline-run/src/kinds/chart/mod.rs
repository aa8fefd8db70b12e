//! The executor for Helm releases.

pub(crate) mod answers;
pub(crate) mod apply;
pub(crate) mod compare;
pub(crate) mod dry_run;
pub(crate) mod fingerprint;
pub(crate) mod hooks;
pub(crate) mod inputs;
pub(crate) mod listing;
pub(crate) mod probe;
pub(crate) mod reconcile;
pub(crate) mod recover;
pub(crate) mod rejoin;
pub(crate) mod render;
pub(crate) mod revision;
pub(crate) mod rollback;
mod secret_values;
pub(crate) mod uninstall;

use bowline_core::Diagnostic;
use bowline_kube::change::{OnLoss, Owner, Policy};

use crate::cluster::node_context::NodeContext;
use crate::store::helm::{HelmStore, ReleaseHistory};

/// Under any other name, bowline's fields would conflict with those of a later `helm upgrade`.
pub(crate) const FIELD_MANAGER: &str = "helm";

/// One release, with what it takes to change it.
pub(crate) struct ChartNode<'a> {
    cx: &'a NodeContext<'a>,
    owner: Owner,
    store: HelmStore<'a>,
}

impl<'a> ChartNode<'a> {
    pub(crate) fn new(cx: &'a NodeContext<'a>) -> Self {
        let node = cx.node;
        let owner = Owner::release(&node.namespace, &node.name);
        Self { cx, owner, store: HelmStore::new(cx) }
    }

    fn selector(&self) -> &'static str {
        self.owner.selector()
    }

    /// The history as the run first saw it, or with `fresh` as it is now.
    pub(crate) async fn history(&self, fresh: bool) -> Result<ReleaseHistory, Diagnostic> {
        if fresh { self.store.read().await } else { self.store.surveyed().await }
    }

    fn policy(&self, otherwise: OnLoss) -> Policy<'static> {
        self.cx.policy(FIELD_MANAGER, otherwise)
    }
}

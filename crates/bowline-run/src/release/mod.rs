//! The executor for Helm releases.

mod answers;
mod apply;
mod compare;
mod content;
pub(crate) mod draft;
mod fingerprint;
mod hooks;
pub(crate) mod inputs;
mod listing;
pub(crate) mod record;
pub(crate) mod render;
mod revision;
mod rollback;
pub(crate) mod store;
mod uninstall;

use std::time::Duration;

use bowline_core::{Diagnostic, ErrorClass, duration};
use bowline_kube::change::{OnLoss, Owner, Policy};
use jiff::Timestamp;

use self::record::Status;
use self::store::{History, Store};
use crate::session::Session;

/// Under any other name, bowline's fields would conflict with those of a later `helm upgrade`.
pub(crate) const FIELD_MANAGER: &str = "helm";
/// A pending revision that nobody has touched for this long, and for twice the timeout, was abandoned.
const ABANDONED_AFTER: Duration = Duration::from_mins(30);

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

    pub(crate) fn selector(&self) -> &'static str {
        self.owner.selector()
    }

    /// The history as the run first saw it, or with `fresh` as it is now.
    pub(crate) async fn history(&self, fresh: bool) -> Result<History, Diagnostic> {
        if fresh { self.store.read().await } else { self.store.surveyed().await }
    }

    fn policy(&self, otherwise: OnLoss) -> Policy<'static> {
        self.session.policy(FIELD_MANAGER, otherwise)
    }

    /// Marks as failed a pending revision whose process has died, and refuses one that may be alive.
    async fn close_abandoned(&self, history: &mut History) -> Result<(), Diagnostic> {
        let Some(pending) = history.latest_mut().filter(|latest| latest.record.info.status.is_pending())
        else {
            return Ok(());
        };
        let idle = Duration::from_secs(
            Timestamp::now().as_second().saturating_sub(pending.touched_at()).max(0).unsigned_abs(),
        );
        let (revision, status) = (pending.record.version, pending.record.info.status);
        if !self.session.orders.takeover && idle < ABANDONED_AFTER.max(self.session.timeout * 2) {
            return Err(Diagnostic::new(format!(
                "another operation is in progress: revision {revision} has been {status} for {}",
                duration::format(idle)
            ))
            .with_class(ErrorClass::HelmBusy)
            .with_hint("let it finish, or pass --takeover if its process has died"));
        }
        self.store.update(pending, Status::Failed, Some(format!("Abandoned while {status}"))).await?;
        self.session.warn(Diagnostic::new(format!(
            "revision {revision} was left {status}, and is now marked as failed"
        )));
        Ok(())
    }
}

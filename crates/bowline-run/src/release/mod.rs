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
use bowline_kube::Goal;
use bowline_kube::change::{OnLoss, Owner, Policy};
use jiff::Timestamp;

pub use self::listing::{Revision, history};
use self::record::Status;
use self::store::{History, Store};
use crate::session::Session;

/// Under any other name, bowline's fields would conflict with those of a later `helm upgrade`.
pub(crate) const FIELD_MANAGER: &str = "helm";
/// A pending revision that nobody has touched for this long, and for twice the timeout, was abandoned.
const ABANDONED_AFTER: Duration = Duration::from_mins(30);

/// What the command allows, and what the node's place in the stack asks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Orders {
    pub allow_destroy: bool,
    pub reapply: bool,
    pub takeover: bool,
    pub has_dependents: bool,
    /// Names the stack, profile and cluster on each record, if the stack has a name.
    pub stack_mark: Option<String>,
}

/// One release, with what it takes to change it.
pub(crate) struct Release<'a> {
    session: &'a Session<'a>,
    orders: Orders,
    owner: Owner,
    store: Store<'a>,
}

impl<'a> Release<'a> {
    pub(crate) fn new(session: &'a Session<'a>, orders: Orders) -> Self {
        let node = session.node;
        let owner = Owner::release(&node.namespace, &node.name);
        Self { session, orders, owner, store: Store::new(session) }
    }

    pub(crate) fn selector(&self) -> &str {
        self.owner.selector()
    }

    /// The history as the run first saw it, or with `fresh` as it is now.
    pub(crate) async fn history(&self, fresh: bool) -> Result<History, Diagnostic> {
        if fresh { self.store.read().await } else { self.store.surveyed().await }
    }

    /// `otherwise` holds unless the user has allowed destruction.
    fn policy(&self, otherwise: OnLoss) -> Policy<'static> {
        self.session
            .policy(FIELD_MANAGER, if self.orders.allow_destroy { OnLoss::Destroy } else { otherwise })
    }

    /// `None` if the node does not wait.
    fn goal(&self) -> Option<Goal> {
        let apply = &self.session.node.apply;
        (apply.wait || apply.atomic).then_some(if self.orders.has_dependents {
            Goal::Settled
        } else {
            Goal::Running
        })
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
        if !self.orders.takeover && idle < ABANDONED_AFTER.max(self.session.timeout * 2) {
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

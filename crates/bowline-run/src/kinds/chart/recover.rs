//! Closing what a run that died, or was interrupted, left open on a release.

use std::time::Duration;

use bowline_chart::HookEvent;
use bowline_core::{Diagnostic, ErrorClass, duration};
use jiff::Timestamp;

use super::ChartNode;
use super::revision::Operation;
use crate::cluster::lock;
use crate::store::helm::record::{Record, ReleaseStatus};
use crate::store::helm::{ReleaseHistory, StoredRelease};

/// A pending revision that nobody has touched for this long, and for twice the timeout, was abandoned.
const ABANDONED_AFTER: Duration = Duration::from_mins(30);

impl ChartNode<'_> {
    /// Makes way for `operation` to bring in `successor`. Refuses a record whose writer may be alive.
    pub(crate) async fn close_unfinished(
        &self,
        history: &mut ReleaseHistory,
        operation: Operation,
        successor: &Record,
    ) -> Result<(), Diagnostic> {
        let Some(latest) = history.latest_mut().filter(|latest| latest.is_open()) else { return Ok(()) };
        let reached = latest.progress.as_ref().and_then(|progress| Some(progress.hooks.as_ref()?.event));
        let inherited = latest.completed_hooks(operation, successor).map(|hooks| hooks.event);
        self.take_over(latest, operation, inherited.filter(|_| inherited == reached)).await?;

        let (revision, status) = (latest.record.version, latest.record.info.status);
        if status.is_pending() {
            // Its progress stays on it, in case this run is killed before it has written the next revision.
            self.store
                .update(latest, ReleaseStatus::Failed, Some(format!("Abandoned while {status}")))
                .await?;
            self.cx.warn(Diagnostic::new(format!(
                "revision {revision} was left {status}, and is now marked as failed"
            )));
        }
        Ok(())
    }

    /// For a release whose current revision stands, and so gets no new one to put its records right.
    pub(crate) async fn tidy(&self, history: &mut ReleaseHistory) -> Result<(), Diagnostic> {
        // A `delete` got as far as its first hooks. They must run again for the next one.
        if let Some(current) = history.latest_mut().filter(|current| current.is_open()) {
            self.take_over(current, Operation::Upgrade, None).await?;
            current.progress = None;
            self.store.update(current, ReleaseStatus::Deployed, None).await?;
        }
        if self.retire_before(history, history.next_revision() - 1).await? {
            self.trim(history).await;
        }
        Ok(())
    }

    /// Closes the earlier records that still claim the release's objects. Says whether there were any.
    pub(crate) async fn retire_before(
        &self,
        history: &mut ReleaseHistory,
        revision: u32,
    ) -> Result<bool, Diagnostic> {
        let mut any = false;
        for earlier in history.earlier_mut(revision) {
            let status = match earlier.record.info.status {
                ReleaseStatus::Deployed => ReleaseStatus::Superseded,
                ReleaseStatus::Uninstalling => ReleaseStatus::Uninstalled,
                _ => continue,
            };
            (earlier.progress, any) = (None, true);
            self.store.update(earlier, status, None).await?;
        }
        Ok(any)
    }

    /// The hooks of the `continued` event are left for the next operation to rejoin.
    async fn take_over(
        &self,
        open: &StoredRelease,
        next: Operation,
        continued: Option<HookEvent>,
    ) -> Result<(), Diagnostic> {
        let work = async {
            self.check_abandoned(open, next).await?;
            self.wind_up_hooks(&open.record, continued).await
        };
        self.cx.context.interruptible(work).await
    }

    async fn check_abandoned(&self, open: &StoredRelease, next: Operation) -> Result<(), Diagnostic> {
        let (cx, status) = (self.cx, open.record.info.status);
        if cx.options.takeover || status == ReleaseStatus::Failed {
            return Ok(());
        }
        if let Some(lease) = open.progress.as_ref().and_then(|progress| progress.lease.as_ref())
            && lock::has_ended(cx, lease).await?
        {
            return Ok(());
        }
        // An uninstall that fails leaves its status behind, and two at once do no harm.
        let is_helms_uninstall =
            status == ReleaseStatus::Uninstalling && open.progress.is_none() && next != Operation::Uninstall;
        let idle = Timestamp::now().as_second().saturating_sub(open.touched_at());
        let idle = Duration::from_secs(idle.max(0).unsigned_abs());
        if !(status.is_pending() || is_helms_uninstall) || idle >= ABANDONED_AFTER.max(cx.timeout * 2) {
            return Ok(());
        }
        Err(Diagnostic::new(format!(
            "another operation is in progress: revision {} has been {status} for {}",
            open.record.version,
            duration::format(idle)
        ))
        .with_class(ErrorClass::HelmBusy)
        .with_note("no lock tells whether its writer, such as `helm`, is alive")
        .with_hint("let it finish, or pass --takeover if its process has died"))
    }
}

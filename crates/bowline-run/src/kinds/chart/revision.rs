//! Bringing in a new revision: the steps that install, upgrade and rollback share.

use bowline_chart::HookEvent;
use bowline_core::event::Phase;
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{ChangeSet, Executed, Policy};
use bowline_kube::object::{Live, Object};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ChartNode;
use crate::cluster::labels::StackLabels;
use crate::context::items;
use crate::inspect::history::describe_rollback;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::progress::Progress;
use crate::store::helm::record::{Info, Record, ReleaseStatus};
use crate::store::helm::{ReleaseHistory, StoredRelease};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "kebab-case")]
pub(crate) enum Operation {
    Install,
    Upgrade,
    Rollback { to: u32 },
    Uninstall,
}

impl Operation {
    fn steps(self) -> (Phase, ReleaseStatus, [HookEvent; 2]) {
        match self {
            Self::Install => (
                Phase::Install,
                ReleaseStatus::PendingInstall,
                [HookEvent::PreInstall, HookEvent::PostInstall],
            ),
            Self::Upgrade => (
                Phase::Upgrade,
                ReleaseStatus::PendingUpgrade,
                [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            ),
            Self::Rollback { .. } => (
                Phase::Rollback,
                ReleaseStatus::PendingRollback,
                [HookEvent::PreRollback, HookEvent::PostRollback],
            ),
            Self::Uninstall => {
                (Phase::Uninstall, ReleaseStatus::Uninstalling, [HookEvent::PreDelete, HookEvent::PostDelete])
            }
        }
    }

    /// Those before and after it.
    pub(crate) fn hook_events(self) -> [HookEvent; 2] {
        self.steps().2
    }

    /// The record's description while it is pending, and once it is deployed, in Helm's words.
    pub(crate) fn descriptions(self) -> [String; 2] {
        match self {
            Self::Install => ["Initial install underway", "Install complete"].map(str::to_owned),
            Self::Upgrade => ["Preparing upgrade", "Upgrade complete"].map(str::to_owned),
            Self::Rollback { to } => [to; 2].map(describe_rollback),
            Self::Uninstall => ["Deletion in progress", "Uninstallation complete"].map(str::to_owned),
        }
    }
}

/// Whether the operation was stopped from outside, rather than failed. The next run then carries on with it.
pub(crate) fn is_cut_short(error: &Diagnostic) -> bool {
    matches!(error.class, ErrorClass::Interrupted | ErrorClass::Transport | ErrorClass::Unavailable)
}

/// A revision that has passed every check, and of which nothing is written yet.
pub(crate) struct Prepared {
    operation: Operation,
    stored: StoredRelease,
    packed: Value,
    changes: ChangeSet,
    policy: Policy<'static>,
}

impl ChartNode<'_> {
    /// What the release may have in the cluster now, in uninstall order.
    pub(crate) fn objects_in_effect(&self, history: &ReleaseHistory) -> Result<Vec<Object>, Diagnostic> {
        let parsed = history
            .in_effect()
            .into_iter()
            .map(|stored| ReleaseContent::of_record(&stored.record, &self.cx.context.limits));
        let contents = parsed.collect::<Result<Vec<_>, _>>()?;
        let items = contents.iter().flat_map(|content| &content.objects);
        Ok(items::resolve_stored(&self.cx.cluster.catalog(), items, &self.cx.node.namespace))
    }

    pub(crate) async fn plan_revision(
        &self,
        history: &ReleaseHistory,
        desired: Vec<Object>,
        policy: Policy<'_>,
    ) -> Result<ChangeSet, Diagnostic> {
        let (cluster, previous) = (&self.cx.cluster, self.objects_in_effect(history)?);
        let mut changes = ChangeSet::plan(cluster, desired, previous, Some(&self.owner), policy).await?;
        self.cx.follow_rules(&mut changes, policy).await?;
        Ok(changes)
    }

    /// Fills in the record's number, times and status, and works out the changes.
    pub(crate) async fn prepare(
        &self,
        history: &ReleaseHistory,
        operation: Operation,
        (mut record, fingerprint): (Record, Option<String>),
        desired: Vec<Object>,
        policy: Policy<'static>,
    ) -> Result<Prepared, Diagnostic> {
        let now = Timestamp::now().to_string();
        let predecessor = history.latest().filter(|_| operation != Operation::Install);
        let [description, _] = operation.descriptions();
        record.version = history.next_revision();
        record.apply_method = if policy.server_side { "ssa" } else { "csa" }.to_owned();
        let inherited =
            history.latest().and_then(|latest| Some((latest.completed_hooks(operation, &record)?, latest)));
        let earlier_runs = inherited.as_ref().map_or(&[][..], |(_, latest)| &latest.record.hooks);
        for own in &mut record.hooks {
            let earlier = earlier_runs.iter().find(|earlier| earlier.hook == own.hook);
            own.last_run = earlier.map(|earlier| earlier.last_run.clone()).unwrap_or_default();
        }
        record.info = Info {
            first_deployed: predecessor
                .map_or_else(|| now.clone(), |stored| stored.record.info.first_deployed.clone()),
            last_deployed: now,
            deleted: String::new(),
            description,
            status: operation.steps().1,
            notes: record.info.notes,
        };
        let mut labels = predecessor.map(|stored| stored.labels.clone()).unwrap_or_default();
        self.cx.report_former_stack(&StackLabels::among(&labels));
        self.cx.options.stack_labels.replace_in(&mut labels);

        let changes = async {
            let changes = self.plan_revision(history, desired, policy).await?;
            self.cx.check_dangers(&changes, policy).await.map(|()| changes)
        };
        let (changes, (mut stored, packed)) =
            tokio::try_join!(changes, self.store.prepare(record, labels, fingerprint))?;
        stored.progress = Some(Progress::new(operation, inherited.map(|(hooks, _)| hooks)));
        Ok(Prepared { operation, stored, packed, changes, policy })
    }

    /// Gives the revision's objects. Once its record is written, it joins `history`, as deployed or as failed.
    pub(crate) async fn deploy(
        &self,
        history: &mut ReleaseHistory,
        revision: Prepared,
    ) -> Result<Vec<Live>, Diagnostic> {
        let Prepared { operation, mut stored, packed, changes, policy } = revision;
        let (cx, context) = (self.cx, self.cx.context);
        cx.enter(operation.steps().0);
        let stamp = stored.record.info.last_deployed.parse().unwrap_or_default();
        cx.announce(stored.record.version, stamp, history.successes().pop()).await?;
        if operation == Operation::Install {
            cx.create_namespace().await?;
        }
        if let Some(progress) = &mut stored.progress {
            progress.lease = cx.lease().await;
        }
        self.store.create(&mut stored, packed).await?;

        let result = context.interruptible(self.roll_out(&mut stored, operation, changes, policy)).await;
        cx.connection.note_change();
        let result = match result {
            Ok(objects) => self.finish(history, &mut stored, operation).await.map(|()| objects),
            Err(error) => Err(self.record_failure(&mut stored, error).await),
        };
        history.push(stored);
        if result.is_ok() {
            self.trim(history).await;
        }
        result
    }

    async fn roll_out(
        &self,
        stored: &mut StoredRelease,
        operation: Operation,
        mut changes: ChangeSet,
        policy: Policy<'_>,
    ) -> Result<Vec<Live>, Diagnostic> {
        let cx = self.cx;
        let [before, after] = operation.hook_events();
        if self.run_hooks(stored, before).await? {
            changes.refresh(&cx.cluster, Some(&self.owner)).await?;
            cx.follow_rules(&mut changes, policy).await?;
        }
        cx.report_spared(&changes);
        let Executed { objects, lingering, .. } = cx.execute(changes, policy, Some(self.selector())).await?;
        self.cx.await_ready(&objects, self.selector()).await?;
        cx.report_lingering(lingering).await;
        self.run_hooks(stored, after).await?;
        Ok(objects)
    }

    /// The new revision is marked first, so that a kill in between never leaves the release with none deployed.
    async fn finish(
        &self,
        history: &mut ReleaseHistory,
        stored: &mut StoredRelease,
        operation: Operation,
    ) -> Result<(), Diagnostic> {
        let [_, description] = operation.descriptions();
        stored.progress = None;
        self.store.update(stored, ReleaseStatus::Deployed, Some(description)).await?;
        self.retire_before(history, stored.record.version).await.map(drop)
    }

    pub(crate) async fn record_failure(&self, stored: &mut StoredRelease, error: Diagnostic) -> Diagnostic {
        stored.progress.take_if(|_| !is_cut_short(&error));
        let description = format!("Failed: {}", self.cx.context.events.masked(error.clone()));
        match self.store.update(stored, ReleaseStatus::Failed, Some(description)).await {
            Ok(()) => error,
            Err(also) => error.with_note(format!(
                "revision {} could not be marked as failed: {also}",
                stored.record.version
            )),
        }
    }

    pub(crate) async fn trim(&self, history: &ReleaseHistory) {
        if let Err(error) = self.store.delete(&history.surplus(self.cx.node.apply.history_max)).await {
            self.cx.warn(Diagnostic::from(error).context("old revisions were not removed"));
        }
    }
}

//! Bringing in a new revision: the steps that install, upgrade and rollback share.

use bowline_chart::HookEvent;
use bowline_core::event::Phase;
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{Applied, ChangeSet, Policy};
use bowline_kube::object::{Live, Object};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Release;
use super::content::Content;
use super::progress::Progress;
use super::record::{Info, Record, Status};
use super::store::{History, Stored};
use crate::history::describe_rollback;
use crate::items;
use crate::marks::Marks;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "kebab-case")]
pub(super) enum Operation {
    Install,
    Upgrade,
    Rollback { to: u32 },
    Uninstall,
}

impl Operation {
    fn steps(self) -> (Phase, Status, [HookEvent; 2]) {
        match self {
            Self::Install => {
                (Phase::Install, Status::PendingInstall, [HookEvent::PreInstall, HookEvent::PostInstall])
            }
            Self::Upgrade => {
                (Phase::Upgrade, Status::PendingUpgrade, [HookEvent::PreUpgrade, HookEvent::PostUpgrade])
            }
            Self::Rollback { .. } => {
                (Phase::Rollback, Status::PendingRollback, [HookEvent::PreRollback, HookEvent::PostRollback])
            }
            Self::Uninstall => {
                (Phase::Uninstall, Status::Uninstalling, [HookEvent::PreDelete, HookEvent::PostDelete])
            }
        }
    }

    /// Those before and after it.
    pub(super) fn hook_events(self) -> [HookEvent; 2] {
        self.steps().2
    }

    /// The record's description while it is pending, and once it is deployed, in Helm's words.
    pub(super) fn descriptions(self) -> [String; 2] {
        match self {
            Self::Install => ["Initial install underway", "Install complete"].map(str::to_owned),
            Self::Upgrade => ["Preparing upgrade", "Upgrade complete"].map(str::to_owned),
            Self::Rollback { to } => [to; 2].map(describe_rollback),
            Self::Uninstall => ["Deletion in progress", "Uninstallation complete"].map(str::to_owned),
        }
    }
}

/// Whether the operation was stopped from outside, rather than failed. The next run then carries on with it.
pub(super) fn is_cut_short(error: &Diagnostic) -> bool {
    matches!(error.class, ErrorClass::Interrupted | ErrorClass::Transport | ErrorClass::Unavailable)
}

/// A revision that has passed every check, and of which nothing is written yet.
pub(super) struct Prepared {
    operation: Operation,
    stored: Stored,
    packed: Value,
    changes: ChangeSet,
    policy: Policy<'static>,
}

impl Release<'_> {
    /// What the release may have in the cluster now, in uninstall order.
    pub(super) fn standing_objects(&self, history: &History) -> Result<Vec<Object>, Diagnostic> {
        let parsed = history
            .standing()
            .into_iter()
            .map(|stored| Content::of_record(&stored.record, &self.session.context.limits));
        let contents = parsed.collect::<Result<Vec<_>, _>>()?;
        let items = contents.iter().flat_map(|content| &content.objects);
        Ok(items::resolve_stored(&self.session.cluster.catalog(), items, &self.session.node.namespace))
    }

    pub(super) async fn plan_revision(
        &self,
        history: &History,
        desired: Vec<Object>,
        policy: Policy<'_>,
    ) -> Result<ChangeSet, Diagnostic> {
        let (cluster, previous) = (&self.session.cluster, self.standing_objects(history)?);
        let mut changes = ChangeSet::plan(cluster, desired, previous, Some(&self.owner), policy).await?;
        self.session.follow_rules(&mut changes, policy).await?;
        Ok(changes)
    }

    /// Fills in the record's number, times and status, and works out the changes.
    pub(super) async fn prepare(
        &self,
        history: &History,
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
            history.latest().and_then(|latest| Some((latest.bequest(operation, &record)?, latest)));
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
        self.session.report_former_stack(&Marks::among(&labels));
        self.session.orders.marks.replace_in(&mut labels);

        let changes = async {
            let changes = self.plan_revision(history, desired, policy).await?;
            self.session.vet(&changes, policy).await.map(|()| changes)
        };
        let (changes, (mut stored, packed)) =
            tokio::try_join!(changes, self.store.prepare(record, labels, fingerprint))?;
        stored.progress = Some(Progress::new(operation, inherited.map(|(hooks, _)| hooks)));
        Ok(Prepared { operation, stored, packed, changes, policy })
    }

    /// Gives the revision's objects. Once its record is written, it joins `history`, as deployed or as failed.
    pub(super) async fn deploy(
        &self,
        history: &mut History,
        revision: Prepared,
    ) -> Result<Vec<Live>, Diagnostic> {
        let Prepared { operation, mut stored, packed, changes, policy } = revision;
        let (session, context) = (self.session, self.session.context);
        session.enter(operation.steps().0);
        let stamp = stored.record.info.last_deployed.parse().unwrap_or_default();
        session.announce(stored.record.version, stamp, history.successes().pop())?;
        if operation == Operation::Install {
            session.create_namespace().await?;
        }
        if let Some(progress) = &mut stored.progress {
            progress.lease = session.lease().await;
        }
        self.store.create(&mut stored, packed).await?;

        let result = context.interruptible(self.roll_out(&mut stored, operation, changes, policy)).await;
        session.connection.note_change();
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
        stored: &mut Stored,
        operation: Operation,
        mut changes: ChangeSet,
        policy: Policy<'_>,
    ) -> Result<Vec<Live>, Diagnostic> {
        let session = self.session;
        let [before, after] = operation.hook_events();
        if self.run_hooks(stored, before).await? {
            changes.refresh(&session.cluster, Some(&self.owner)).await?;
            session.follow_rules(&mut changes, policy).await?;
        }
        session.report_spared(&changes);
        let Applied { objects, lingering } = session.execute(changes, policy, Some(self.selector())).await?;
        self.session.await_ready(&objects, self.selector()).await?;
        session.report_lingering(lingering).await;
        self.run_hooks(stored, after).await?;
        Ok(objects)
    }

    /// The new revision is marked first, so that a kill in between never leaves the release with none deployed.
    async fn finish(
        &self,
        history: &mut History,
        stored: &mut Stored,
        operation: Operation,
    ) -> Result<(), Diagnostic> {
        let [_, description] = operation.descriptions();
        stored.progress = None;
        self.store.update(stored, Status::Deployed, Some(description)).await?;
        self.retire_before(history, stored.record.version).await.map(drop)
    }

    pub(super) async fn record_failure(&self, stored: &mut Stored, error: Diagnostic) -> Diagnostic {
        stored.progress.take_if(|_| !is_cut_short(&error));
        let description = format!("Failed: {}", self.session.context.events.masked(error.clone()));
        match self.store.update(stored, Status::Failed, Some(description)).await {
            Ok(()) => error,
            Err(also) => error.with_note(format!(
                "revision {} could not be marked as failed: {also}",
                stored.record.version
            )),
        }
    }

    pub(super) async fn trim(&self, history: &History) {
        if let Err(error) = self.store.delete(&history.surplus(self.session.node.apply.history_max)).await {
            self.session.warn(Diagnostic::from(error).context("old revisions were not removed"));
        }
    }
}

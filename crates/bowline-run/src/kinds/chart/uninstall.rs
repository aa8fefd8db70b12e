//! Removing a release and its records.

use bowline_chart::HookEvent;
use bowline_core::Diagnostic;
use bowline_core::event::{Outcome, Phase};
use bowline_kube::change::{ChangeSet, OnLoss};
use jiff::Timestamp;

use super::fingerprint::Fingerprint;
use super::revision::{Operation, is_cut_short};
use super::{ChartNode, inputs};
use crate::cluster::node_context::DeletionPlan;
use crate::context::items;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::progress::Progress;
use crate::store::helm::record::ReleaseStatus;
use crate::store::helm::{ReleaseHistory, StoredRelease};

impl ChartNode<'_> {
    /// Reads only the cluster, so a release can be deleted when its chart is gone.
    pub(crate) async fn in_effect(&self) -> Result<DeletionPlan, Diagnostic> {
        let (history, limits) = (self.history(false).await?, &self.cx.context.limits);
        let Some(latest) = history.in_effect().first().map(|stored| &stored.record) else {
            return Ok(DeletionPlan::default());
        };
        let mut items = ReleaseContent::of_record(latest, limits)?.objects;
        items.extend(
            latest.crd_files().iter().flat_map(|file| items::parse_all("", file, limits).unwrap_or_default()),
        );
        let changes = self.plan_removal(&history, OnLoss::Destroy).await?;
        let losses = changes.losses().map(|(object, loss)| (object.clone(), loss.to_string())).collect();
        let fingerprints =
            history.in_effect().into_iter().filter_map(|stored| Fingerprint::of(stored).ok()?);
        let probes = fingerprints.flat_map(|fingerprint| fingerprint.answers.apis.into_keys()).collect();
        Ok(DeletionPlan { objects: items.into_iter().map(|item| item.body).collect(), probes, losses })
    }

    /// [`ChartNode::in_effect`] has listed the losses beforehand.
    pub(crate) async fn delete(&self, reread: bool, on_loss: OnLoss) -> Result<Outcome, Diagnostic> {
        let mut history = self.history(reread).await?;
        if history.revisions().is_empty() {
            return Ok(Outcome::Absent);
        }
        if history.latest().is_some_and(|latest| !latest.record.hooks.is_empty()) {
            inputs::conceal_secrets(self.cx.context, self.cx.node, None).await;
        }
        if let Some(latest) = history.latest().map(|latest| latest.record.clone()) {
            self.close_unfinished(&mut history, Operation::Uninstall, &latest).await?;
        }
        self.remove(&mut history, on_loss).await.map(|()| Outcome::Deleted)
    }

    pub(crate) async fn remove(
        &self,
        history: &mut ReleaseHistory,
        on_loss: OnLoss,
    ) -> Result<(), Diagnostic> {
        let context = self.cx.context;
        self.cx.enter(Phase::Uninstall);
        self.cx.context.before_write().await?;
        if let Some(mut latest) = history.in_effect().first().map(|&stored| stored.clone()) {
            let mut progress = Progress::new(
                Operation::Uninstall,
                latest.completed_hooks(Operation::Uninstall, &latest.record),
            );
            progress.lease = self.cx.lease().await;
            latest.progress = Some(progress);
            if let Err(error) = context.interruptible(self.take_down(history, &mut latest, on_loss)).await {
                return Err(self.forget_hooks(&mut latest, error).await);
            }
        }
        // The latest goes last: while it stands, a run that was cut short can be repeated.
        let mut revisions = history.revisions();
        let last = revisions.split_off(revisions.len().saturating_sub(1));
        self.store.delete(&revisions).await?;
        Ok(self.store.delete(&last).await?)
    }

    /// After a failure, the next `delete` runs the hooks of its stage anew.
    async fn forget_hooks(&self, latest: &mut StoredRelease, error: Diagnostic) -> Diagnostic {
        let progress = latest.progress.as_mut().filter(|_| !is_cut_short(&error));
        if progress.and_then(|progress| progress.hooks.take()).is_some()
            && let Err(also) = self.store.update(latest, latest.record.info.status, None).await
        {
            return error.with_note(format!("the failure could not be recorded: {also}"));
        }
        error
    }

    async fn take_down(
        &self,
        history: &ReleaseHistory,
        latest: &mut StoredRelease,
        on_loss: OnLoss,
    ) -> Result<(), Diagnostic> {
        let cx = self.cx;
        // Those hooks have run, and may need objects that are gone by now.
        if latest.record.info.status != ReleaseStatus::Uninstalling {
            self.run_hooks(latest, HookEvent::PreDelete).await?;
        }
        let changes = self.plan_removal(history, on_loss).await?;
        latest.record.info.deleted = Timestamp::now().to_string();
        let [description, _] = Operation::Uninstall.descriptions();
        self.store.update(latest, ReleaseStatus::Uninstalling, Some(description)).await?;
        cx.report_spared(&changes);
        let applied = cx.execute(changes, self.policy(on_loss), None).await?;
        cx.until_gone(applied.lingering).await?;
        self.run_hooks(latest, HookEvent::PostDelete).await.map(drop)
    }

    pub(crate) async fn plan_removal(
        &self,
        history: &ReleaseHistory,
        on_loss: OnLoss,
    ) -> Result<ChangeSet, Diagnostic> {
        let in_effect = self.objects_in_effect(history)?;
        Ok(ChangeSet::plan(&self.cx.cluster, Vec::new(), in_effect, Some(&self.owner), self.policy(on_loss))
            .await?)
    }
}

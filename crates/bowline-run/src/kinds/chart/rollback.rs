//! Going back to an earlier revision. Nothing is rendered.

use bowline_core::Diagnostic;
use bowline_core::event::Outcome;
use bowline_kube::change::{OnLoss, Policy};

use super::revision::Operation;
use super::{ChartNode, inputs};
use crate::store::helm::ReleaseHistory;
use crate::store::helm::content::ReleaseContent;

impl ChartNode<'_> {
    /// With no `target`, goes back to the last revision that was deployed before the latest one, or to where
    /// a rollback that was cut short was going.
    pub(crate) async fn rollback(&self, target: Option<u32>) -> Result<Outcome, Diagnostic> {
        let mut history = self.history(true).await?;
        let latest = history
            .revisions()
            .last()
            .copied()
            .ok_or_else(|| Diagnostic::new("the release is not installed"))?;
        let cut_short = history.latest().and_then(|latest| match latest.progress.as_ref()?.operation {
            Operation::Rollback { to } => Some(to),
            _ => None,
        });
        let target = target
            .or(cut_short)
            .or_else(|| history.successes().into_iter().rfind(|&revision| revision < latest));
        let target = target.ok_or_else(|| {
            Diagnostic::new("no earlier revision was deployed")
                .with_hint("`bowline history` lists the revisions")
        })?;
        inputs::conceal_secrets(self.cx.context, self.cx.node, None).await;
        // So that a rollback which was killed at its very end can be repeated without running its hooks again.
        let [_, done] = Operation::Rollback { to: target }.descriptions();
        if let Some(current) = history.current().filter(|current| current.record.info.description == done) {
            let content = ReleaseContent::of_record(&current.record, &self.cx.context.limits)?;
            self.tidy(&mut history).await?;
            return Ok(self.cx.context.interruptible(self.keep(&history, &[], &content)).await?.0);
        }
        let revision = self.restore(&mut history, target, OnLoss::Refuse).await?;
        Ok(Outcome::RolledBack { revision, to: target })
    }

    /// Gives the number of the new revision.
    pub(crate) async fn restore(
        &self,
        history: &mut ReleaseHistory,
        target: u32,
        on_loss: OnLoss,
    ) -> Result<u32, Diagnostic> {
        let stored = match history.find(target) {
            Some(stored) => stored.clone(),
            None => self.store.get(target).await?.ok_or_else(|| {
                let known: Vec<String> = history.revisions().iter().map(u32::to_string).collect();
                Diagnostic::new(format!("there is no revision {target}"))
                    .with_hint(format!("the revisions are {}", known.join(", ")))
            })?,
        };
        let operation = Operation::Rollback { to: target };
        self.close_unfinished(history, operation, &stored.record).await?;
        let content = ReleaseContent::of_record(&stored.record, &self.cx.context.limits)?;
        let desired = self.cx.resolve(&content.objects, &[]).await?;
        // The way that revision went in is the one that is known to take it.
        let policy = Policy { server_side: stored.record.is_server_side(), ..self.policy(on_loss) };
        let number = history.next_revision();
        let revision =
            self.prepare(history, operation, (stored.record, stored.fingerprint), desired, policy).await?;
        self.deploy(history, revision).await.map(|_| number)
    }
}

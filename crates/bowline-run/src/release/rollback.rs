//! Going back to an earlier revision. Nothing is rendered.

use bowline_core::Diagnostic;
use bowline_core::event::Outcome;
use bowline_kube::change::{OnLoss, Policy};

use super::content::Content;
use super::revision::Operation;
use super::store::History;
use super::{Release, inputs};

impl Release<'_> {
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
        inputs::conceal_secrets(self.session.context, self.session.node, None).await;
        // So that a rollback which was killed at its very end can be repeated without running its hooks again.
        let [_, done] = Operation::Rollback { to: target }.descriptions();
        if let Some(current) = history.current().filter(|current| current.record.info.description == done) {
            let content = Content::of_record(&current.record, &self.session.context.limits)?;
            self.tidy(&mut history).await?;
            return Ok(self.session.context.interruptible(self.keep(&history, &[], &content)).await?.0);
        }
        let revision = self.restore(&mut history, target, OnLoss::Refuse).await?;
        Ok(Outcome::RolledBack { revision, to: target })
    }

    /// Gives the number of the new revision.
    pub(super) async fn restore(
        &self,
        history: &mut History,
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
        let content = Content::of_record(&stored.record, &self.session.context.limits)?;
        let desired = self.session.resolve(&content.objects, &[]).await?;
        // The way that revision went in is the one that is known to take it.
        let policy = Policy { server_side: stored.record.is_server_side(), ..self.policy(on_loss) };
        let number = history.next_revision();
        let revision =
            self.prepare(history, operation, (stored.record, stored.fingerprint), desired, policy).await?;
        self.deploy(history, revision).await.map(|_| number)
    }
}

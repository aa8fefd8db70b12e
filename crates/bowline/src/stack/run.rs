//! The calls that change a cluster.

use std::sync::{Arc, Mutex};

use bowline_core::Diagnostic;
use bowline_core::event::Command;
use bowline_core::sync::locked;
use bowline_run::{Options, Run};

use super::{Apply, Delete, Report, Rollback, Stack};
use crate::{Error, Result, engine};

impl Stack {
    /// Brings the selected nodes to what the stack says, each as soon as its needs are ready.
    ///
    /// # Errors
    ///
    /// Fails if the checks before the run do, with nothing written, or if any node does not succeed.
    pub async fn apply(&self, options: Apply) -> Result<Report> {
        self.call(Command::Apply, async |this, stack| this.run(stack, options.0, |_| Ok(())).await).await
    }

    /// Removes the selected nodes, dependents first.
    pub async fn delete(&self, options: Delete) -> Result<Report> {
        let check = move |run: &Run| if options.allows_destroy { Ok(()) } else { refuse_losses(run) };
        self.call(Command::Delete, async move |this, stack| this.run(stack, Options::default(), check).await)
            .await
    }

    /// Takes one node, named by its name, `namespace/name` or id, back to an earlier revision, whatever is selected.
    pub async fn rollback(&self, node: &str, options: Rollback) -> Result<Report> {
        let node = node.to_owned();
        self.call(Command::Rollback, async move |this, mut stack| {
            stack.select_only(&stack.node(&node)?.id.clone());
            this.run(stack, options.0, |_| Ok(())).await
        })
        .await
    }

    pub(crate) async fn run(
        &self,
        stack: engine::Stack,
        options: Options,
        check: impl FnOnce(&Run) -> Result<()>,
    ) -> Result<Report> {
        let report = Arc::new(Mutex::new(Report::default()));
        let heard = report.clone();
        stack.context().events.observe(Box::new(move |event| locked(&heard).hear(&event.kind)));
        let options = Options { executor: self.executor.clone(), ..options };
        let run = stack.prepare(self.access(), options).await.map_err(Error::of)?;
        if let Err(refusal) = check(&run) {
            stack.context().release_locks().await;
            return Err(refusal);
        }
        let status = run.execute().await;
        let report = std::mem::take(&mut *locked(&report));
        report.into_result(status)
    }
}

fn refuse_losses(run: &Run) -> Result<()> {
    let refusal = |loss: bowline_run::Loss| {
        Diagnostic::new(format!("deleting {} ({}) loses {}", loss.object, loss.node, loss.what))
            .with_hint("use `allow_destroy` if that is intended")
    };
    let refusals: Vec<Diagnostic> = run.losses().into_iter().map(refusal).collect();
    if refusals.is_empty() { Ok(()) } else { Err(refusals.into()) }
}

#[cfg(test)]
mod tests {
    use super::super::Node;
    use super::*;

    #[tokio::test]
    async fn calls_can_be_spawned_as_tasks() {
        let stack = Stack::builder("a").node(Node::release("b", "./none")).build().unwrap();
        let calls = tokio::spawn(async move {
            let stack = stack.kubeconfig("/none");
            [
                stack.plan().await.is_ok(),
                stack.template().await.is_ok(),
                stack.outputs("b").await.is_ok(),
                stack.history("b").await.is_ok(),
                stack.apply(Apply::new()).await.is_ok(),
            ]
        });
        assert_eq!(calls.await.unwrap(), [false; 5]);
    }
}

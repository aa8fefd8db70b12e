//! One attempt at one node of a run.

use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_core::event::Outcome;
use bowline_core::sync::locked;
use bowline_kube::Target;
use bowline_kube::change::OnLoss;
use bowline_stack::{LateRelease, Node, NodeKind, ValuesLayer};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Run;
use super::hooks::{self, Mode, Setting};
use super::journal::NodeDisposition;
use crate::cluster::node_context::NodeContext;
use crate::kinds::chart::inputs::chart_request;
use crate::kinds::chart::release_render::ReleaseRender;
use crate::kinds::{self, ReadRecords};
use crate::node::execute::{delete_if_held, execute};
use crate::node::outputs::OutputResolver;
use crate::node::plan::Intent;
use crate::node::verify::verify;

impl Run {
    /// Deletes a removed node, unless its record has passed to another stack since it was found.
    pub(crate) async fn prune(self: Arc<Self>, node: Node) -> Result<Outcome, Diagnostic> {
        let mut cx =
            NodeContext::new(&self.context, &node, self.clusters.of(&node).await?, node.delete.timeout);
        cx.options = self.options(&node, Intent::Delete);
        if !self.options.allow_destroy {
            cx.options.on_loss = OnLoss::Refuse;
        }
        let work = async {
            let outcome = delete_if_held(&cx).await?;
            Ok(outcome.map_or(Outcome::Absent, |outcome| self.noted(&node, outcome)))
        };
        self.in_turn(&cx, work.boxed()).await
    }

    /// Does the work on a shared node under that node's own lock.
    async fn in_turn(
        &self,
        cx: &NodeContext<'_>,
        work: BoxFuture<'_, Result<Outcome, Diagnostic>>,
    ) -> Result<Outcome, Diagnostic> {
        let Some(lock) = self.clusters.lock.as_ref().filter(|_| cx.node.shared) else { return work.await };
        let renewer = self.context.interruptible(lock.take_shared(cx).boxed()).await?;
        // Its last holder may have brought kinds.
        cx.connection.note_change();
        let result = work.await;
        if let Some(renewer) = renewer {
            renewer.release().await;
        }
        result
    }

    /// Keeps in mind, over all attempts, that the node has changed.
    fn noted(&self, node: &Node, outcome: Outcome) -> Outcome {
        if !matches!(outcome, Outcome::Unchanged { .. } | Outcome::Absent | Outcome::LeftToOthers) {
            locked(&self.changed).insert(node.id.clone());
        }
        outcome
    }

    pub(crate) async fn attempt(self: Arc<Self>, node: usize) -> Result<Outcome, Diagnostic> {
        let node = &self.plan.nodes()[node];
        if let Some(refusal) = self.refused.get(&node.id) {
            return Err(refusal.clone());
        }
        let mut hooks = node.hooks.clone();
        match self.disposition(node) {
            Some(NodeDisposition::Leave(outcome)) => return Ok(outcome),
            Some(NodeDisposition::Verify) => {
                hooks.pre_apply.clear();
                locked(&self.changed).insert(node.id.clone());
            }
            _ => {}
        }
        let connection = self.clusters.of(node).await?;
        let reread = self.read_again(node).await?;
        let node = reread.as_ref().unwrap_or(node);
        let timeout =
            if self.intent(node) == Intent::Delete { node.delete.timeout } else { node.apply.timeout };
        let mut cx = NodeContext::new(&self.context, node, connection, timeout);
        cx.options = self.options(node, self.intent(node));
        cx.options.is_checked &= reread.is_none();
        let setting = self.hook_setting(Some(node), Some(&node.namespace), cx.connection.target.clone());
        let will_change = self.will_change(&hooks, Some(node)).boxed().await;
        // A hook that has run before the node may have its counterpart after it.
        let is_due = will_change || self.awaiting_hooks(&cx).boxed().await?.is_some();
        let has_changed = || is_due || locked(&self.changed).contains(&node.id);
        let result = setting
            .surround(&hooks, will_change, &has_changed, self.in_turn(&cx, self.work(&cx).boxed()))
            .await;
        if node.hooks.iter().next().is_some() {
            cx.connection.note_change();
        }
        let outcome = result?;
        if let Some(awaiting) = self.awaiting_hooks(&cx).boxed().await? {
            awaiting.settle(&cx).await?;
        }
        Ok(outcome)
    }

    /// The node as its reader has it now, if what has run before it may have changed that.
    async fn read_again(&self, node: &Node) -> Result<Option<Node>, Diagnostic> {
        let Some(late) = late_reader(node).filter(|_| self.intent(node) == Intent::Apply) else {
            return Ok(None);
        };
        let (mut release, patches, secrets) = self.context.compute(move || late.read()).await?;
        // Those of the command line come after the reader's.
        release
            .layers
            .extend(node.release().into_iter().flat_map(|own| &own.layers[own.base_layers..]).cloned());
        secrets.iter().for_each(|secret| self.context.events.conceal(secret.expose()));
        locked(&self.unspent).remove(&node.id);
        Ok(Some(Node { kind: NodeKind::Release(release), patches, ..node.clone() }))
    }

    async fn work(&self, cx: &NodeContext<'_>) -> Result<Outcome, Diagnostic> {
        let node = cx.node;
        // Another stack may have written a shared node since it was checked.
        let finding = locked(&self.unspent).remove(&node.id).filter(|_| !node.shared);
        if hooks::precede(self.plan.stack(), node, self.command) {
            cx.connection.note_change();
        }
        if let Some(release) = node.release().filter(|_| late_reader(node).is_some()) {
            self.context.sources.forget(&chart_request(release));
        }
        match self.intent(node) {
            Intent::Apply => self.apply(cx, finding.and_then(|finding| finding.render?.rendering)).await,
            intent => Ok(self.noted(node, execute(cx, intent, ReadRecords::Fresh, None).await?.0)),
        }
    }

    /// `rendering` is what the checks before the run came to, if this is the first attempt.
    async fn apply(
        &self,
        cx: &NodeContext<'_>,
        rendering: Option<Arc<ReleaseRender>>,
    ) -> Result<Outcome, Diagnostic> {
        let context = &self.context;
        let resolver =
            OutputResolver { context, clusters: &self.clusters, whole: &self.whole, known: &self.known };
        let upstream = context.interruptible(resolver.upstream(cx.node)).await?;
        let records = rendering.map_or(ReadRecords::Fresh, ReadRecords::Of);
        let (outcome, applied) = execute(cx, Intent::Apply, records, Some(&upstream)).await?;
        self.noted(cx.node, outcome);
        verify(cx, &applied, kinds::of(cx.node).owner().selector()).await?;
        context.interruptible(resolver.publish(cx, applied)).await.map(|()| outcome)
    }

    pub(crate) fn hook_setting<'a>(
        &'a self,
        node: Option<&'a Node>,
        namespace: Option<&'a str>,
        target: Target,
    ) -> Setting<'a> {
        let mode = match (self.clusters.is_sandbox(), self.options.sandbox_hooks) {
            (false, _) => Mode::Real,
            (true, true) => Mode::Sandboxed,
            (true, false) => Mode::Skipped,
        };
        Setting {
            context: &self.context,
            stack: self.plan.stack(),
            run_id: &self.id,
            command: self.command,
            node,
            namespace,
            target,
            mode,
        }
    }
}

fn late_reader(node: &Node) -> Option<Arc<dyn LateRelease>> {
    node.release()?.layers.iter().find_map(|layer| match layer {
        ValuesLayer::Computed(values) => values.again.clone(),
        _ => None,
    })
}

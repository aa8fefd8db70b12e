//! One attempt at one node of a run.

use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_core::event::{Command, Outcome};
use bowline_core::sync::locked;
use bowline_kube::Target;
use bowline_kube::change::OnLoss;
use bowline_stack::Node;

use super::Run;
use super::hooks::{self, Mode, Setting};
use super::journal::NodeDisposition;
use crate::cluster::node_context::NodeContext;
use crate::kinds::chart::release_render::ReleaseRender;
use crate::kinds::{self, ReadRecords, history_of};
use crate::node::execute::execute;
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
        let labels = history_of(&cx, ReadRecords::Fresh).await?.labels;
        if labels.is_none_or(|labels| labels.stack() != cx.options.stack_labels.stack()) {
            return Ok(Outcome::Absent);
        }
        Ok(execute(&cx, Intent::Delete, ReadRecords::Fresh, None).await?.0)
    }

    pub(crate) async fn attempt(self: Arc<Self>, node: usize) -> Result<Outcome, Diagnostic> {
        let node = &self.plan.nodes()[node];
        if let Some(refusal) = self.refused.get(&node.id) {
            return Err(refusal.clone());
        }
        let mut hooks = node.hooks.clone();
        match self.disposition(node) {
            Some(NodeDisposition::Leave(outcome)) => return Ok(outcome),
            Some(NodeDisposition::Verify) => hooks.pre_apply.clear(),
            _ => {}
        }
        let connection = self.clusters.of(node).await?;
        let timeout = if self.command == Command::Delete { node.delete.timeout } else { node.apply.timeout };
        let mut cx = NodeContext::new(&self.context, node, connection, timeout);
        cx.options = self.options(node, self.intent(node));
        let setting = self.hook_setting(Some(node), Some(&node.namespace), cx.connection.target.clone());
        let result = setting.surround(&hooks, self.work(&cx)).await;
        if node.hooks.iter().next().is_some() {
            cx.connection.note_change();
        }
        result
    }

    async fn work(&self, cx: &NodeContext<'_>) -> Result<Outcome, Diagnostic> {
        let node = cx.node;
        let finding = locked(&self.unspent).remove(&node.id);
        if hooks::precede(self.plan.stack(), node, self.command) {
            cx.connection.note_change();
        }
        match self.intent(node) {
            Intent::Apply => self.apply(cx, finding.and_then(|finding| finding.render?.rendering)).await,
            intent => Ok(execute(cx, intent, ReadRecords::Fresh, None).await?.0),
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

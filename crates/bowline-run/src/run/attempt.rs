//! One attempt at one node of a run.

use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_core::event::{Command, Outcome};
use bowline_core::sync::locked;
use bowline_kube::Target;
use bowline_kube::change::OnLoss;
use bowline_stack::Node;

use super::hooks::{self, Mode, Setting};
use super::journal::NodeDisposition;
use super::{Run, prune};
use crate::cluster::node_context::{NodeContext, NodeOptions, owner_of};
use crate::kinds::chart::ChartNode;
use crate::kinds::chart::reconcile::ReleaseRender;
use crate::kinds::inventory::{Applied, InventoryNode};
use crate::node::outputs::OutputResolver;
use crate::node::verify::verify;

impl Run {
    pub(crate) async fn prune(self: Arc<Self>, node: Node) -> Result<Outcome, Diagnostic> {
        let mut cx =
            NodeContext::new(&self.context, &node, self.clusters.of(&node).await?, node.delete.timeout);
        let stack_labels = self.removed.as_ref().map(|removed| removed.labels_of(&node)).unwrap_or_default();
        cx.options = NodeOptions { stack_labels, ..self.options(&node) };
        prune::prune(&cx).await
    }

    pub(crate) async fn attempt(self: Arc<Self>, node: usize) -> Result<Outcome, Diagnostic> {
        let node = &self.plan.nodes()[node];
        let mut hooks = node.hooks.clone();
        match self.disposition(node) {
            Some(NodeDisposition::Leave(outcome)) => return Ok(outcome),
            Some(NodeDisposition::Verify) => hooks.pre_apply.clear(),
            _ => {}
        }
        let connection = self.clusters.of(node).await?;
        let timeout = if self.command == Command::Delete { node.delete.timeout } else { node.apply.timeout };
        let mut cx = NodeContext::new(&self.context, node, connection, timeout);
        cx.options = self.options(node);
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
        let follows_hooks = hooks::precede(self.plan.stack(), node, self.command);
        if follows_hooks {
            cx.connection.note_change();
        }
        let (release, inventory_node) = (ChartNode::new(cx), InventoryNode::new(cx));
        let (command, revision) = match self.disposition(node) {
            Some(NodeDisposition::Remove) => (Command::Delete, None),
            Some(NodeDisposition::Restore(revision)) => (Command::Rollback, Some(revision)),
            _ => (self.command, self.options.revision),
        };
        match (command, node.release().is_some()) {
            (Command::Delete, true) => {
                release.delete(finding.is_none() || follows_hooks, OnLoss::Destroy).await
            }
            (Command::Delete, false) => inventory_node.delete(OnLoss::Destroy).await,
            (Command::Rollback, true) => release.rollback(revision).await,
            (Command::Rollback, false) => inventory_node.rollback(revision).await,
            _ => self.apply(cx, finding.and_then(|finding| finding.render?.rendering)).await,
        }
    }

    async fn apply(
        &self,
        cx: &NodeContext<'_>,
        rendering: Option<Box<ReleaseRender>>,
    ) -> Result<Outcome, Diagnostic> {
        let (context, node) = (&self.context, cx.node);
        let resolver =
            OutputResolver { context, clusters: &self.clusters, whole: &self.whole, known: &self.known };
        let upstream = context.interruptible(resolver.upstream(node)).await?;
        let (outcome, applied) = if node.release().is_some() {
            let (outcome, objects) =
                ChartNode::new(cx).apply(context, rendering.map(|rendering| *rendering), &upstream).await?;
            (outcome, Applied { objects, status: None })
        } else {
            InventoryNode::new(cx).apply(&upstream).await?
        };
        verify(cx, &applied.objects, owner_of(node).selector()).await?;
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

//! One attempt at one node of a run.

use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_core::event::{Command, Outcome};
use bowline_core::sync::locked;
use bowline_kube::Target;
use bowline_kube::change::OnLoss;
use bowline_stack::Node;

use super::Run;
use crate::hooks::{self, Mode, Setting};
use crate::inventory::{Realised, Tracked};
use crate::journal::Course;
use crate::outputs::Wiring;
use crate::release::Release;
use crate::release::draft::Draft;
use crate::removed;
use crate::session::{Orders, Session, owner_of};
use crate::verify::verify;

impl Run {
    pub(super) async fn prune(self: Arc<Self>, node: Node) -> Result<Outcome, Diagnostic> {
        let mut session =
            Session::new(&self.context, &node, self.clusters.of(&node).await?, node.delete.timeout);
        let marks = self.removed.as_ref().map(|removed| removed.marks_of(&node)).unwrap_or_default();
        session.orders = Orders { marks, ..self.orders(&node) };
        removed::prune(&session).await
    }

    pub(super) async fn attempt(self: Arc<Self>, node: usize) -> Result<Outcome, Diagnostic> {
        let node = &self.plan.nodes()[node];
        let mut hooks = node.hooks.clone();
        match self.course(node) {
            Some(Course::Leave(outcome)) => return Ok(outcome),
            Some(Course::Verify) => hooks.pre_apply.clear(),
            _ => {}
        }
        let connection = self.clusters.of(node).await?;
        let timeout = if self.command == Command::Delete { node.delete.timeout } else { node.apply.timeout };
        let mut session = Session::new(&self.context, node, connection, timeout);
        session.orders = self.orders(node);
        let setting = self.hook_setting(Some(node), Some(&node.namespace), session.connection.target.clone());
        let result = setting.surround(&hooks, self.work(&session)).await;
        if node.hooks.iter().next().is_some() {
            session.connection.note_change();
        }
        result
    }

    async fn work(&self, session: &Session<'_>) -> Result<Outcome, Diagnostic> {
        let node = session.node;
        let finding = locked(&self.unspent).remove(&node.id);
        let follows_hooks = hooks::precede(self.plan.stack(), node, self.command);
        if follows_hooks {
            session.connection.note_change();
        }
        let (release, tracked) = (Release::new(session), Tracked::new(session));
        let (command, revision) = match self.course(node) {
            Some(Course::Remove) => (Command::Delete, None),
            Some(Course::Restore(revision)) => (Command::Rollback, Some(revision)),
            _ => (self.command, self.options.revision),
        };
        match (command, node.release().is_some()) {
            (Command::Delete, true) => {
                release.delete(finding.is_none() || follows_hooks, OnLoss::Destroy).await
            }
            (Command::Delete, false) => tracked.delete(OnLoss::Destroy).await,
            (Command::Rollback, true) => release.rollback(revision).await,
            (Command::Rollback, false) => tracked.rollback(revision).await,
            _ => self.apply(session, finding.and_then(|finding| finding.outline?.draft)).await,
        }
    }

    async fn apply(&self, session: &Session<'_>, draft: Option<Box<Draft>>) -> Result<Outcome, Diagnostic> {
        let (context, node) = (&self.context, session.node);
        let wiring = Wiring { context, clusters: &self.clusters, whole: &self.whole, known: &self.known };
        let feed = context.interruptible(wiring.feed(node)).await?;
        let (outcome, realised) = if node.release().is_some() {
            let (outcome, objects) =
                Release::new(session).apply(context, draft.map(|draft| *draft), &feed).await?;
            (outcome, Realised { objects, status: None })
        } else {
            Tracked::new(session).apply(&feed).await?
        };
        verify(session, &realised.objects, owner_of(node).selector()).await?;
        context.interruptible(wiring.publish(session, realised)).await.map(|()| outcome)
    }

    pub(super) fn hook_setting<'a>(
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

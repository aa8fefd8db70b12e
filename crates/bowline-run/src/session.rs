//! One node at work on its cluster: its own handle, and its part of the event stream.

use std::sync::Arc;
use std::time::Duration;

use bowline_core::event::{EventKind, ObjectChange, Phase};
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Applied, ChangeSet, OnLoss, Policy};
use bowline_kube::object::Live;
use bowline_kube::wait::{Holdup, Wait, until_gone};
use bowline_kube::{Cluster, Goal, Grace, Notice};
use bowline_stack::Node;

use crate::connect::Connection;
use crate::context::Context;

/// After a failure, a cluster that has gone away must not hold the run for a whole timeout per request.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Session<'a> {
    pub context: &'a Context,
    pub node: &'a Node,
    pub connection: Arc<Connection>,
    /// Retries for as long as `timeout`, and reports as this node.
    pub cluster: Cluster,
    /// For each wait.
    pub timeout: Duration,
    on_holdup: Box<dyn Fn(Holdup) + Send + Sync + 'a>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        context: &'a Context,
        node: &'a Node,
        connection: Arc<Connection>,
        timeout: Duration,
    ) -> Self {
        let (events, id) = (context.events.clone(), node.id.clone());
        let client =
            connection.cluster.client().with_patience(timeout).with_listener(move |notice| match notice {
                Notice::Retrying(error) => {
                    events.emit(EventKind::RequestRetried { node: id.clone(), error: error.clone().into() })
                }
                Notice::Warning(text) => {
                    events.warn(Some(&id), Diagnostic::new(format!("the API server warns: {text}")))
                }
            });
        let on_holdup = Box::new(move |Holdup { object, reason, is_stalled, others }| {
            context.events.emit(EventKind::NodeWaiting {
                node: node.id.clone(),
                object,
                reason,
                stalled: is_stalled,
                others,
            });
        });
        Self { context, node, cluster: connection.cluster.through(client), connection, timeout, on_holdup }
    }

    pub(crate) fn for_cleanup(&self) -> Cluster {
        self.cluster.through(self.cluster.client().with_patience(CLEANUP_PATIENCE))
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.context.events.emit(EventKind::PhaseStarted { node: self.node.id.clone(), phase });
    }

    pub(crate) fn warn(&self, warning: impl Into<Diagnostic>) {
        self.context.events.warn(Some(&self.node.id), warning);
    }

    pub(crate) fn changed(&self, object: &ObjectRef, change: ObjectChange) {
        self.connection.note_change();
        self.context.events.emit(EventKind::ObjectChanged {
            node: self.node.id.clone(),
            object: object.clone(),
            change,
        });
    }

    pub(crate) fn policy(&self, manager: &'static str, on_loss: OnLoss) -> Policy<'static> {
        let apply = &self.node.apply;
        Policy {
            manager,
            server_side: apply.server_side,
            force_conflicts: apply.force_conflicts,
            take_ownership: apply.take_ownership,
            on_loss,
        }
    }

    pub(crate) fn wait<'w>(&'w self, goal: Goal, labels: Option<&'w str>) -> Wait<'w> {
        let grace =
            Grace { failure: self.node.apply.failure_grace, recovery: self.node.apply.crash_loop_grace };
        Wait { goal, rule: None, timeout: self.timeout, grace, labels, on_holdup: &*self.on_holdup }
    }

    pub(crate) async fn execute(
        &self,
        changes: ChangeSet,
        policy: Policy<'_>,
        labels: Option<&str>,
    ) -> Result<Applied, Diagnostic> {
        let observer = |object: &ObjectRef, change| self.changed(object, change);
        changes.execute(&self.cluster, policy, self.wait(Goal::Running, labels), &observer).await
    }

    pub(crate) async fn until_gone(&self, lingering: Vec<Live>) -> Result<(), Diagnostic> {
        until_gone(&self.cluster, lingering, self.timeout, &*self.on_holdup).await
    }

    /// Tells the user of each object that was left alone to protect its data.
    pub(crate) fn report_spared(&self, changes: &ChangeSet) {
        for spared in changes.spared() {
            self.warn(match &spared.loss {
                Some(loss) => {
                    Diagnostic::new(format!("{} was left as it is, so as not to lose {loss}", spared.object))
                }
                None => Diagnostic::new(format!("{} was kept, as its resource policy asks", spared.object)),
            });
        }
    }
}

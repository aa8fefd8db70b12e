//! What a run came to, gathered from its events.

use bowline_core::event::{EventKind, Outcome, RunStatus};
use bowline_core::{Diagnostic, ErrorClass, ErrorCode, NodeId};

use crate::{Error, Result};

/// What became of each node in a run. That of a run which failed is in [`Error::report`].
#[derive(Clone, Debug, Default)]
pub struct Report {
    run_id: String,
    status: Option<RunStatus>,
    nodes: Vec<NodeReport>,
    /// Of the run itself, such as a run-once hook.
    failure: Option<Diagnostic>,
}

/// One node of a [`Report`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its cluster, namespace and name.
    pub id: NodeId,
    /// How it ended.
    pub state: NodeState,
}

/// How a node ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum NodeState {
    /// It is as the run wanted it.
    Succeeded(Outcome),
    /// With the error of its last attempt.
    Failed(Diagnostic),
    /// It did not start, because of that other node.
    Blocked(NodeId),
    /// The run ended before its turn.
    NotStarted,
}

impl Report {
    /// What the run is called in events and in the journal.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// How the run ended. `None` for one in the journal whose end is not recorded.
    pub fn status(&self) -> Option<RunStatus> {
        self.status
    }

    /// Sorted by id.
    pub fn nodes(&self) -> &[NodeReport] {
        &self.nodes
    }

    /// How the first node with this name, `namespace/name` or id ended.
    pub fn state_of(&self, node: &str) -> Option<&NodeState> {
        let is_meant = |id: &NodeId| {
            [id.name(), id.as_str()].contains(&node)
                || node.split_once('/') == Some((id.namespace(), id.name()))
        };
        self.nodes.iter().find(|report| is_meant(&report.id)).map(|report| &report.state)
    }

    pub(crate) fn hear(&mut self, event: &EventKind) {
        match event {
            EventKind::RunStarted { run_id, nodes, .. } => {
                let unstarted = |id: &NodeId| NodeReport { id: id.clone(), state: NodeState::NotStarted };
                self.run_id.clone_from(run_id);
                self.nodes = nodes.iter().map(|node| unstarted(&node.id)).collect();
                self.nodes.sort_by(|a, b| a.id.cmp(&b.id));
            }
            EventKind::NodeSucceeded { node, outcome, .. } => self.set(node, NodeState::Succeeded(*outcome)),
            EventKind::NodeFailed { node, error, .. } => self.set(node, NodeState::Failed(error.clone())),
            EventKind::NodeBlocked { node, by, .. } => self.set(node, NodeState::Blocked(by.clone())),
            EventKind::RunFinished { status, error, .. } => {
                self.status = Some(*status);
                self.failure.clone_from(error);
            }
            _ => {}
        }
    }

    fn set(&mut self, node: &NodeId, state: NodeState) {
        if let Ok(at) = self.nodes.binary_search_by(|report| report.id.cmp(node)) {
            self.nodes[at].state = state;
        }
    }

    pub(super) fn into_result(mut self, status: RunStatus) -> Result<Self> {
        self.status = Some(status);
        if status == RunStatus::Succeeded {
            return Ok(self);
        }
        let cancelled = (status == RunStatus::Interrupted).then(|| {
            Diagnostic::coded(ErrorCode::Interrupted, "the run was cancelled")
                .with_class(ErrorClass::Interrupted)
        });
        let of_nodes = self.nodes.iter().filter_map(|node| match &node.state {
            NodeState::Failed(error) => Some(error.clone().context(format!("`{}` failed", node.id))),
            _ => None,
        });
        let problems: Vec<Diagnostic> =
            cancelled.into_iter().chain(self.failure.clone()).chain(of_nodes).collect();
        Err(Error::from(problems).with_report(self))
    }
}

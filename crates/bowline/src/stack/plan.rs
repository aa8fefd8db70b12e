//! The selected nodes and their order.

use bowline_core::NodeId;
use bowline_core::event::Command;
use serde::{Serialize, Serializer};

/// The selected nodes with their edges, inferred ones included. It serialises as `bowline plan --output json`.
#[derive(Clone, Debug)]
pub struct Plan {
    whole: bowline_stack::Plan,
    steps: Vec<Step>,
}

/// One node of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its cluster, namespace and name.
    pub id: NodeId,
    /// What it deploys.
    pub kind: NodeKind,
    /// The nodes that must be ready first.
    pub needs: Vec<NodeId>,
    /// With those that it inherits.
    pub tags: Vec<String>,
    /// The wave that it runs in.
    pub wave: u32,
}

/// What a node deploys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeKind {
    /// A Helm chart.
    Release,
    /// Plain objects.
    Manifests,
    /// An instance of a ResourceGraphDefinition.
    Composition,
}

impl Plan {
    pub(super) fn new(whole: bowline_stack::Plan) -> Self {
        let step = |node: &bowline_stack::Node| Step {
            id: node.id.clone(),
            kind: match node.kind {
                bowline_stack::NodeKind::Release(_) => NodeKind::Release,
                bowline_stack::NodeKind::Manifests(_) => NodeKind::Manifests,
                bowline_stack::NodeKind::Composition(_) => NodeKind::Composition,
            },
            needs: node.needs.iter().map(|need| need.id.clone()).collect(),
            tags: node.tags.clone(),
            wave: node.effective_wave,
        };
        let steps = whole.order(Command::Apply).into_iter().map(|at| step(&whole.nodes()[at])).collect();
        Self { whole, steps }
    }

    /// In the order in which one worker would apply them.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        self.whole.to_dot()
    }

    /// The graph as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.whole.to_mermaid()
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.whole.serialize(serializer)
    }
}

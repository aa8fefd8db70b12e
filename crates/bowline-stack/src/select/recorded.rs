//! The parts of a plan that an earlier run decides.

use std::collections::BTreeMap;

use bowline_core::NodeId;

use super::Selection;
use crate::plan::Names;
use crate::{Node, Plan, Problems};

impl Plan {
    /// The plan of these nodes alone. They keep their order, and their other needs count as met.
    pub fn only<'a>(&self, ids: impl IntoIterator<Item = &'a NodeId>) -> Result<Self, Problems> {
        let chosen = ids.into_iter().filter_map(|id| self.position(id));
        let selection = Selection {
            plan: self,
            reasons: chosen
                .map(|node| (node, self.nodes[node].selected_by.iter().cloned().collect()))
                .collect(),
        };
        self.part(selection.nodes(), Problems::after(self.warnings.clone()))
    }

    /// The nodes that are in `recorded`, each with the wave and the needs that it has there in place of its own.
    pub fn as_recorded(&self, recorded: &BTreeMap<&NodeId, (u32, &[NodeId])>) -> Result<Self, Problems> {
        let names = Names::new(self.nodes.iter().map(|node| &node.id));
        let restore = |node: &Node| {
            let &(effective_wave, needs) = recorded.get(&node.id)?;
            let needs =
                needs.iter().filter(|id| recorded.contains_key(id)).filter_map(|id| self.position(id));
            let needs = needs.map(|need| names.edge(&node.id, need)).collect();
            Some(Node { effective_wave, needs, ..node.clone() })
        };
        let nodes = self.nodes.iter().filter_map(restore).collect();
        self.part(nodes, Problems::after(self.warnings.clone()))
    }
}

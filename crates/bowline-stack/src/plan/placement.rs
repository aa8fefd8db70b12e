//! What inference and selection made of a plan, in a form that can be stored and put back.

use std::collections::HashMap;

use bowline_core::{Diagnostic, ErrorCode, NodeId};
use serde::{Deserialize, Serialize};

use super::Names;
use crate::{InferredReason, Need, Node, Plan, Problems, Role};

/// All that rendering and selecting add to one node's declaration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub id: NodeId,
    pub needs: Vec<PlacedNeed>,
    pub effective_wave: u32,
    pub critical: bool,
    pub parallelism_group: Option<String>,
    pub inferred_role: Option<Role>,
    pub inferred_primary_kind: Option<String>,
    pub selected_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacedNeed {
    pub id: NodeId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inferred: Vec<InferredReason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<NodeId>,
}

impl Node {
    pub fn placement(&self) -> Placement {
        let placed = |need: &Need| PlacedNeed {
            id: need.id.clone(),
            inferred: need.inferred.clone(),
            through: need.through.clone(),
        };
        Placement {
            id: self.id.clone(),
            needs: self.needs.iter().map(placed).collect(),
            effective_wave: self.effective_wave,
            critical: self.critical,
            parallelism_group: self.parallelism_group.clone(),
            inferred_role: self.role,
            inferred_primary_kind: self.primary_kind.clone(),
            selected_by: self.selected_by.clone(),
        }
    }
}

impl Plan {
    /// The plan of the placed nodes alone, with exactly their edges.
    pub fn placed<'a>(&self, placements: impl IntoIterator<Item = &'a Placement>) -> Result<Self, Problems> {
        let names = Names::new(self.nodes.iter().map(|node| &node.id));
        let find = |id: &NodeId| {
            self.position(id).ok_or_else(|| {
                Diagnostic::coded(ErrorCode::UnknownNode, format!("`{id}` is not in the stack's files"))
            })
        };
        let mut nodes = Vec::new();
        for placement in placements {
            let mut node = self.nodes[find(&placement.id)?].clone();
            let declared: HashMap<NodeId, Need> =
                node.needs.drain(..).map(|need| (need.id.clone(), need)).collect();
            for PlacedNeed { id, inferred, through } in placement.needs.iter().cloned() {
                let need = match declared.get(&id) {
                    Some(need) => need.clone(),
                    None => names.edge(&node.id, find(&id)?),
                };
                node.needs.push(Need { inferred, through, ..need });
            }
            nodes.push(Node {
                effective_wave: placement.effective_wave,
                critical: placement.critical,
                parallelism_group: placement.parallelism_group.clone(),
                role: placement.inferred_role,
                primary_kind: placement.inferred_primary_kind.clone(),
                selected_by: placement.selected_by.clone(),
                ..node
            });
        }
        nodes.sort_by(|a, b| a.id.cmp(&b.id));
        nodes.dedup_by(|a, b| a.id == b.id);
        self.part(nodes, Problems::default())
    }
}

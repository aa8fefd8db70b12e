//! The edges between Flux's objects.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bowline_core::NodeId;
use bowline_stack::Node;

/// What each of one cluster's nodes waits for in it: its needs, and all of the wave before its own.
pub(super) fn edges<'n>(nodes: &[&'n Node]) -> HashMap<&'n NodeId, Vec<&'n Node>> {
    let by_id: HashMap<&NodeId, &Node> = nodes.iter().map(|&node| (&node.id, node)).collect();
    let mut waves = BTreeMap::<u32, Vec<&NodeId>>::new();
    nodes.iter().for_each(|node| waves.entry(node.effective_wave).or_default().push(&node.id));
    let before = |node: &'n Node| {
        let wave = waves.range(..node.effective_wave).next_back().into_iter().flat_map(|(_, wave)| wave);
        let ids: BTreeSet<&NodeId> = node.needs.iter().map(|need| &need.id).chain(wave.copied()).collect();
        (&node.id, ids.into_iter().filter_map(|id| by_id.get(id).copied()).collect())
    };
    nodes.iter().copied().map(before).collect()
}

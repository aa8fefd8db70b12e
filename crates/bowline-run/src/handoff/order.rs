//! The names of Flux's objects, and the edges between them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bowline_core::{Digest, NodeId};
use bowline_stack::{Node, Plan};

/// Flux puts names into label values, and some get a suffix here.
const LONGEST_NAME: usize = 56;

#[derive(Default)]
pub(crate) struct Names(BTreeSet<String>);

impl Names {
    /// A DNS label that is like `wish`, and unlike every earlier one.
    pub(crate) fn claim(&mut self, wish: &str) -> String {
        let plain = wish.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut name = plain.trim_matches('-').to_owned();
        let mut digest = Digest::of(wish);
        while name.is_empty() || name.len() > LONGEST_NAME || !self.0.insert(name.clone()) {
            let start = &plain[..plain.len().min(LONGEST_NAME - 7)];
            name = format!("{start}-{}", &digest.hex()[..6]).trim_start_matches('-').to_owned();
            digest = Digest::of(digest.as_bytes());
        }
        name
    }

    /// For all nodes of the cluster, selected or not, so that a name does not depend on the selection.
    pub(crate) fn of_nodes(&mut self, whole: &Plan, cluster: &str) -> HashMap<NodeId, String> {
        let nodes = || whole.nodes().iter().filter(|node| node.id.cluster() == cluster);
        let mut counts = HashMap::<&str, usize>::new();
        nodes().for_each(|node| *counts.entry(&node.name).or_default() += 1);
        let name = |node: &Node| match counts[node.name.as_str()] {
            1 => (node.id.clone(), self.claim(&node.name)),
            _ => (node.id.clone(), self.claim(&format!("{}-{}", node.namespace, node.name))),
        };
        nodes().map(name).collect()
    }
}

/// What each of one cluster's nodes waits for in it: its needs, and all of the wave before its own.
pub(crate) fn edges<'n>(nodes: &[&'n Node]) -> HashMap<&'n NodeId, Vec<&'n Node>> {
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

#[cfg(test)]
mod tests {
    use bowline_core::dns::is_label;

    use super::*;

    #[test]
    fn names_are_short_distinct_labels() {
        let long = "x".repeat(80);
        let wishes = ["a.b", "a-b", "a-b", "A/B", "", "é", "arn:aws:eks/prod", &long, &long];
        let mut names = Names::default();
        let claimed = wishes.map(|wish| names.claim(wish));
        assert_eq!(claimed[0], "a-b");
        assert_eq!(BTreeSet::from_iter(&claimed).len(), wishes.len());
        assert!(claimed.iter().all(|name| is_label(name) && name.len() <= LONGEST_NAME), "{claimed:?}");
    }
}

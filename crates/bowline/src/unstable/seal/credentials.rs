//! Taking passwords and tokens out of the addresses of sources, which a sealed plan never fetches.

use std::collections::BTreeSet;

use bowline_source::redact;
use bowline_stack::{Node, NodeKind, Plan};

use super::Snapshot;

pub(super) fn remove(snapshot: &Snapshot, plan: &Plan) -> Snapshot {
    let written = plan.nodes().iter().flat_map(sources_of).chain(plan.stack().repositories.values().cloned());
    let mut taken: BTreeSet<String> = written.filter(|address| address.contains("://")).collect();
    let has_credentials = |address: &&String| address.contains(['@', '?']) && redact(address) != **address;
    let mut addresses: Vec<String> = taken.iter().filter(has_credentials).cloned().collect();
    if addresses.is_empty() {
        return snapshot.clone();
    }
    // One that is also a value, or that a hook calls, is part of what is applied.
    let applied: String =
        plan.nodes().iter().map(applied_text).chain([format!("{:?}", plan.stack().hooks)]).collect();
    addresses.retain(|address| !applied.contains(address));
    // One may be the start of another.
    addresses.sort_by_key(|address| std::cmp::Reverse(address.len()));

    let mut snapshot = snapshot.clone();
    for address in addresses {
        let mut shown = redact(&address);
        // Addresses that differ only in what is taken out must still differ.
        while !taken.insert(shown.clone()) {
            shown.push('_');
        }
        for bytes in snapshot.0.values_mut() {
            let text = bowline_core::text::decode(bytes).ok().filter(|text| text.contains(&address));
            if let Some(text) = text.map(|text| text.replace(&address, &shown)) {
                *bytes = text.into_bytes();
            }
        }
    }
    snapshot
}

fn sources_of(node: &Node) -> Vec<String> {
    let others = match &node.kind {
        NodeKind::Release(release) => release.values.iter().map(|values| values.source.to_string()).collect(),
        NodeKind::Composition(composition) => {
            composition.uses.iter().map(|used| used.reference.clone()).collect()
        }
        NodeKind::Manifests(_) => Vec::new(),
    };
    [vec![node.source().to_owned()], others].concat()
}

fn applied_text(node: &Node) -> String {
    let (inputs, set) =
        (node.templated().map(|values| values.sketch().values), node.release().map(|it| &it.set));
    format!("{inputs:?} {set:?} {:?} {:?} {:?}", node.hooks, node.apply, node.outputs)
}

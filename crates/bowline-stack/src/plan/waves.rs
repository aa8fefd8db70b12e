//! Waves: within a cluster, no node starts until every node of the earlier waves has succeeded.

use std::collections::BTreeMap;

use bowline_core::{Cycle, Dag};

use super::{PlanError, abridged, describe_edge, edge};
use crate::Node;

/// The nodes of each wave, in ascending order of waves, for each cluster that has more than one.
fn waves_by_cluster(nodes: &[Node], wave: fn(&Node) -> u32) -> Vec<BTreeMap<u32, Vec<usize>>> {
    let mut clusters: BTreeMap<&str, BTreeMap<u32, Vec<usize>>> = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        clusters.entry(&node.cluster.name).or_default().entry(wave(node)).or_default().push(index);
    }
    clusters.into_values().filter(|waves| waves.len() > 1).collect()
}

/// Moves each node forward to the earliest wave of its cluster that needs it, directly or not.
///
/// Each cluster numbers its own waves, so a dependent in another cluster moves nothing.
pub(super) fn lower_to_dependents(nodes: &mut [Node], dag: &Dag) {
    nodes.iter_mut().for_each(|node| node.effective_wave = node.wave);
    let mut last_visit = vec![None; nodes.len()];
    for (visit, waves) in waves_by_cluster(nodes, |node| node.wave).into_iter().enumerate() {
        for (wave, mut pending) in waves {
            let cluster = nodes[pending[0]].cluster.name.clone();
            while let Some(node) = pending.pop() {
                if last_visit[node].replace(visit) != Some(visit) {
                    if nodes[node].cluster.name == cluster {
                        nodes[node].effective_wave = wave;
                    }
                    pending.extend(dag.needs(node));
                }
            }
        }
    }
}

/// Adds a node between each two waves, which keeps the number of edges linear.
pub(super) fn with_barriers(nodes: &[Node], dag: &Dag) -> Result<Dag, PlanError> {
    let mut needs: Vec<Vec<usize>> = (0..nodes.len()).map(|node| dag.needs(node).to_vec()).collect();
    for waves in waves_by_cluster(nodes, |node| node.effective_wave) {
        for (earlier, later) in waves.values().zip(waves.values().skip(1)) {
            let barrier = needs.len();
            needs.push(earlier.clone());
            later.iter().for_each(|&node| needs[node].push(barrier));
        }
    }
    Dag::new(needs).map_err(|cycle| deadlock(nodes, &cycle))
}

fn deadlock(nodes: &[Node], Cycle(cycle): &Cycle) -> PlanError {
    let ring: Vec<&Node> = cycle.iter().filter_map(|&node| nodes.get(node)).collect();
    let steps = || ring.iter().zip(ring.iter().cycle().skip(1));
    let describe = |(from, to): (&&Node, &&Node)| match edge(from, to) {
        Some(need) => describe_edge(from, need),
        None => format!(
            "`{}` in wave {} waits for `{}` in wave {}",
            from.id, from.effective_wave, to.id, to.effective_wave
        ),
    };
    PlanError::WaveDeadlock {
        edges: abridged(steps().map(describe).collect()),
        place: steps().find_map(|(from, to)| edge(from, to)?.place().cloned()),
    }
}

//! What waits for what under one command, and which ready node goes first.

use std::cmp::Reverse;

use bowline_core::Dag;
use bowline_core::event::Command;

use crate::Plan;

#[derive(Debug)]
pub(crate) struct Sequence {
    /// The plan's nodes and then its wave barriers, with the edges turned around for `delete` and `rollback`.
    pub graph: Dag,
    /// For each of the plan's nodes, its place in the order of priority; no two are equal.
    pub ranks: Vec<usize>,
}

impl Sequence {
    pub fn new(plan: &Plan, command: Command) -> Self {
        let backwards = command != Command::Apply;
        let graph = if backwards { plan.with_barriers.reversed() } else { plan.with_barriers.clone() };
        let chains = remaining_chains(&graph, plan.nodes.len());
        let mut by_priority: Vec<usize> = (0..plan.nodes.len()).collect();
        by_priority.sort_by_key(|&index| {
            let node = &plan.nodes[index];
            let wave = if backwards { u32::MAX - node.effective_wave } else { node.effective_wave };
            (wave, node.role_rank(), Reverse(chains[index]))
        });
        let mut ranks = vec![0; by_priority.len()];
        by_priority.iter().enumerate().for_each(|(rank, &node)| ranks[node] = rank);
        Self { graph, ranks }
    }

    pub fn serial_order(&self) -> Vec<usize> {
        // A barrier has no rank, which sorts it first: it falls as soon as it can.
        let mut order = self.graph.order_by(|node| self.ranks.get(node));
        order.retain(|&node| node < self.ranks.len());
        order
    }
}

/// For each node, how many real nodes the longest chain that starts with it has.
fn remaining_chains(graph: &Dag, real_nodes: usize) -> Vec<usize> {
    let mut chains = vec![0; graph.len()];
    for &node in graph.order().iter().rev() {
        let after = graph.dependents(node).iter().map(|&dependent| chains[dependent]).max();
        chains[node] = after.unwrap_or(0) + usize::from(node < real_nodes);
    }
    chains
}

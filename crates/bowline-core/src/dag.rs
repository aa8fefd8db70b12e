//! The one dependency graph, over nodes numbered in the author's order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Nodes in which each needs the next, and the last needs the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle(pub Vec<usize>);

/// A graph without cycles. No operation recurses, so a long chain cannot overflow the stack.
#[derive(Clone, Debug, Default)]
pub struct Dag {
    needs: Vec<Vec<usize>>,
    dependents: Vec<Vec<usize>>,
    order: Vec<usize>,
}

impl Dag {
    /// `needs[n]` lists the nodes that node `n` needs, each an index into `needs`.
    pub fn new(mut needs: Vec<Vec<usize>>) -> Result<Self, Cycle> {
        let mut dependents = vec![Vec::new(); needs.len()];
        for (node, needed) in needs.iter_mut().enumerate() {
            needed.sort_unstable();
            needed.dedup();
            needed.iter().for_each(|&need| dependents[need].push(node));
        }
        let mut dag = Self { needs, dependents, order: Vec::new() };
        dag.order = dag.order_by(|node| node);
        dag.cycle().map_or(Ok(dag), Err)
    }

    pub fn len(&self) -> usize {
        self.needs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty()
    }

    pub fn needs(&self, node: usize) -> &[usize] {
        &self.needs[node]
    }

    pub fn dependents(&self, node: usize) -> &[usize] {
        &self.dependents[node]
    }

    /// Every node after all that it needs; ties keep the author's order.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The order of one worker who always takes the ready node with the lowest key.
    pub fn order_by<K: Ord>(&self, key: impl Fn(usize) -> K) -> Vec<usize> {
        let mut unmet: Vec<usize> = self.needs.iter().map(Vec::len).collect();
        let entry = |node: usize| Reverse((key(node), node));
        let mut ready: BinaryHeap<_> = (0..self.len()).filter(|&node| unmet[node] == 0).map(entry).collect();
        let mut order = Vec::with_capacity(self.len());
        while let Some(Reverse((_, node))) = ready.pop() {
            order.push(node);
            for &dependent in &self.dependents[node] {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 {
                    ready.push(entry(dependent));
                }
            }
        }
        order
    }

    /// For each node, the length of the longest chain of needs below it.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.len()];
        for &node in &self.order {
            depths[node] = self.needs[node].iter().map(|&need| depths[need] + 1).max().unwrap_or(0);
        }
        depths
    }

    /// The same nodes with every edge turned around.
    pub fn reversed(&self) -> Self {
        let mut dag =
            Self { needs: self.dependents.clone(), dependents: self.needs.clone(), order: Vec::new() };
        dag.order = dag.order_by(|node| node);
        dag
    }

    /// All that need the given nodes, directly or not, in ascending order.
    pub fn all_dependents(&self, from: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut seen = vec![false; self.len()];
        let mut pending: Vec<usize> = from.into_iter().collect();
        while let Some(node) = pending.pop() {
            pending.extend(
                self.dependents[node].iter().filter(|&&next| !std::mem::replace(&mut seen[next], true)),
            );
        }
        (0..self.len()).filter(|&node| seen[node]).collect()
    }

    /// A node left out of the order needs another such node, so following those must come round.
    fn cycle(&self) -> Option<Cycle> {
        let mut ordered = vec![false; self.len()];
        self.order.iter().for_each(|&node| ordered[node] = true);
        let mut node = ordered.iter().position(|&ordered| !ordered)?;
        let mut place_in_path = vec![None; self.len()];
        let mut path = Vec::new();
        while place_in_path[node].is_none() {
            place_in_path[node] = Some(path.len());
            path.push(node);
            node = *self.needs[node].iter().find(|&&need| !ordered[need])?;
        }
        Some(Cycle(path.split_off(place_in_path[node]?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_keep_the_authors_order() {
        let dag = Dag::new(vec![vec![2], vec![], vec![], vec![0, 1]]).unwrap();
        assert_eq!(dag.order(), [1, 2, 0, 3]);
        assert_eq!(dag.depths(), [1, 0, 0, 2]);

        assert_eq!(dag.all_dependents([2]), [0, 3]);
        assert_eq!(dag.reversed().order(), [3, 0, 1, 2]);
    }

    #[test]
    fn a_cycle_leaves_out_the_nodes_that_only_lead_to_it() {
        assert_eq!(Dag::new(vec![vec![1], vec![2], vec![3], vec![1]]).unwrap_err(), Cycle(vec![1, 2, 3]));
        assert_eq!(Dag::new(vec![vec![0]]).unwrap_err(), Cycle(vec![0]));
    }
}

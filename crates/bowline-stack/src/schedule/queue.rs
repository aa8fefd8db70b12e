//! The nodes that are ready, and the choice of the best one that its budgets allow.
//!
//! Nodes with the same budgets share a lane, and only a lane's first node is ever looked at. A lane that
//! meets a full budget is parked there until the budget has room. So a thousand nodes behind one budget
//! cost no more to pass over than one.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use super::{Action, Budget};
use crate::Plan;

/// A node behind its rank, so that sets of these are in order of priority.
type Ranked = (usize, usize);

#[derive(Debug, Default)]
struct Lane {
    accounts: Vec<usize>,
    ready: BTreeSet<Ranked>,
    /// Those of `ready` that have not been reported as waiting.
    unreported: BTreeSet<Ranked>,
    parked_at: Option<usize>,
}

#[derive(Debug)]
struct Account {
    budget: Budget,
    used: usize,
    /// The first node of each lane that is parked here.
    parked: BTreeSet<Ranked>,
}

impl Account {
    fn is_full(&self) -> bool {
        self.used >= self.budget.limit
    }
}

#[derive(Debug)]
pub(super) struct ReadyQueue {
    ranks: Vec<usize>,
    lane_of: Vec<usize>,
    lanes: Vec<Lane>,
    accounts: Vec<Account>,
    /// The first node of each lane that is not parked. An account with room and parked lanes always has a
    /// better lane in here, and wakes its next when that one is taken out.
    open: BTreeSet<Ranked>,
}

impl ReadyQueue {
    pub fn new(plan: &Plan, ranks: Vec<usize>) -> Self {
        let (mut accounts, mut lanes) = (Vec::new(), Vec::new());
        let (mut account_numbers, mut lane_numbers) = (HashMap::new(), HashMap::new());
        let mut lane_of = Vec::with_capacity(ranks.len());
        for node in plan.nodes() {
            let open_account = |budget: Budget| {
                *account_numbers.entry(budget.clone()).or_insert_with(|| {
                    accounts.push(Account { budget, used: 0, parked: BTreeSet::new() });
                    accounts.len() - 1
                })
            };
            let budgets = Budget::all_of(node, &plan.stack().runner.limits);
            let numbers: Vec<usize> = budgets.into_iter().map(open_account).collect();
            lane_of.push(*lane_numbers.entry(numbers.clone()).or_insert_with(|| {
                lanes.push(Lane { accounts: numbers, ..Lane::default() });
                lanes.len() - 1
            }));
        }
        Self { ranks, lane_of, lanes, accounts, open: BTreeSet::new() }
    }

    pub fn push(&mut self, node: usize) {
        let lane = &mut self.lanes[self.lane_of[node]];
        if let Some(first) = lane.ready.first() {
            match lane.parked_at.take() {
                Some(account) => self.accounts[account].parked.remove(first),
                None => self.open.remove(first),
            };
        }
        lane.ready.insert((self.ranks[node], node));
        lane.unreported.insert((self.ranks[node], node));
        self.open.extend(lane.ready.first());
    }

    /// Takes the best node that can have all its budgets, and reports those passed over for the first time.
    pub fn take(&mut self, actions: &mut Vec<Action>) -> Option<usize> {
        while let Some(first @ (_, node)) = self.open.pop_first() {
            let lane = &mut self.lanes[self.lane_of[node]];
            let full = lane.accounts.iter().copied().find(|&account| self.accounts[account].is_full());
            if let Some(number) = full {
                let account = &mut self.accounts[number];
                lane.parked_at = Some(number);
                account.parked.insert(first);
                let waiting = mem::take(&mut lane.unreported).into_iter();
                actions.extend(
                    waiting.map(|(_, node)| Action::BudgetWait { node, budget: account.budget.clone() }),
                );
            } else {
                lane.ready.remove(&first);
                lane.unreported.remove(&first);
                lane.accounts.iter().for_each(|&account| self.accounts[account].used += 1);
                self.open.extend(lane.ready.first());
            }
            self.wake_lanes_behind(node);
            if full.is_none() {
                return Some(node);
            }
        }
        None
    }

    /// Gives back the budgets of a node that [`Self::take`] returned.
    pub fn release(&mut self, node: usize) {
        self.lanes[self.lane_of[node]].accounts.iter().for_each(|&account| self.accounts[account].used -= 1);
        self.wake_lanes_behind(node);
    }

    /// Opens the best parked lane at each of the node's accounts that has room.
    fn wake_lanes_behind(&mut self, node: usize) {
        for number in self.lanes[self.lane_of[node]].accounts.clone() {
            let account = &mut self.accounts[number];
            if !account.is_full()
                && let Some(first @ (_, parked)) = account.parked.pop_first()
            {
                self.lanes[self.lane_of[parked]].parked_at = None;
                self.open.insert(first);
            }
        }
    }
}

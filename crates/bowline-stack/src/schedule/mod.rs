//! The scheduler: a state machine with no clock, lock or `await`.
//!
//! The driver calls [`Scheduler::step`] with [`Input::Begin`], performs the actions, and calls it again
//! with whatever happens next, until it is told to [`Action::Finish`].

mod adaptive;
mod backoff;
mod budget;
mod queue;

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use bowline_core::event::Command;
use bowline_core::{Dag, ErrorClass};

use self::adaptive::Governor;
pub use self::budget::{Budget, BudgetScope};
use self::queue::ReadyQueue;
use crate::Plan;
use crate::plan::Sequence;

/// How a run treats failures. Concurrency and budgets come from the plan.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub fail_fast: bool,
    /// For each node, in all.
    pub attempts: u32,
    /// For the jitter of retries.
    pub seed: u64,
}

/// What has happened. A report on a node that is not running is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Begin,
    Succeeded(usize),
    Failed(usize, ErrorClass),
    /// The time of an [`Action::WakeAt`] has come.
    Woke,
    /// Start nothing more, and finish once the running nodes have reported.
    Interrupted,
}

/// What the driver is to do or report, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run the node, and report how it ended. Attempts count from 1.
    Start {
        node: usize,
        attempt: u32,
    },
    /// Send [`Input::Woke`] at this time. It replaces any earlier request.
    WakeAt(Duration),
    /// The node's needs are met, and it waits only for a slot and its budgets.
    Queued {
        node: usize,
    },
    BudgetWait {
        node: usize,
        budget: Budget,
    },
    /// The node failed, and attempt number `attempt` follows after `delay`.
    Retrying {
        node: usize,
        attempt: u32,
        delay: Duration,
    },
    /// The node's latest failure is final.
    Failed {
        node: usize,
    },
    /// The node will not run, because it waits for `by`, which has failed or is blocked itself.
    Blocked {
        node: usize,
        by: usize,
    },
    ConcurrencyChanged {
        from: usize,
        to: usize,
    },
    /// Nothing runs and nothing will. Always the last action.
    Finish(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every node succeeded.
    Succeeded,
    Failed {
        first: usize,
    },
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Planned,
    Running,
    /// Between two attempts.
    Retrying,
    Succeeded,
    Failed,
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    NotBegun,
    Running,
    /// Nothing new starts, and the run will end like this unless every node still succeeds.
    Draining(Outcome),
    Finished,
}

#[derive(Clone, Copy, Debug)]
struct Progress {
    state: NodeState,
    unmet_needs: usize,
    attempts: u32,
    critical: bool,
}

#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    /// The plan's nodes, followed by the barriers between waves.
    graph: Dag,
    node_count: usize,
    progress: Vec<Progress>,
    ready: ReadyQueue,
    /// Nodes in backoff, by the time that it ends.
    sleeping: BTreeSet<(Duration, usize)>,
    requested_wake: Option<Duration>,
    running: usize,
    concurrency: usize,
    governor: Option<Governor>,
    first_failure: Option<usize>,
    phase: Phase,
    actions: Vec<Action>,
}

impl Scheduler {
    pub fn new(plan: &Plan, command: Command, policy: Policy) -> Self {
        let Sequence { graph, ranks } = Sequence::new(plan, command);
        let runner = &plan.stack().runner;
        let governor =
            runner.progressive_concurrency.then(|| Governor::new(runner.adaptive, runner.concurrency));
        let progress = (0..graph.len()).map(|node| Progress {
            state: NodeState::Planned,
            unmet_needs: graph.needs(node).len(),
            attempts: 0,
            critical: plan.nodes().get(node).is_some_and(|node| node.critical),
        });
        Self {
            policy,
            progress: progress.collect(),
            graph,
            node_count: plan.nodes().len(),
            ready: ReadyQueue::new(plan, ranks),
            sleeping: BTreeSet::new(),
            requested_wake: None,
            running: 0,
            concurrency: governor.as_ref().map_or(runner.concurrency, Governor::target),
            governor,
            first_failure: None,
            phase: Phase::NotBegun,
            actions: Vec::new(),
        }
    }

    /// The state of each of the plan's nodes.
    pub fn states(&self) -> impl Iterator<Item = NodeState> {
        self.progress[..self.node_count].iter().map(|progress| progress.state)
    }

    /// `now` is the time since any fixed moment, such as the start of the run.
    pub fn step(&mut self, now: Duration, input: Input) -> Vec<Action> {
        match input {
            _ if self.phase == Phase::Finished => {}
            Input::Begin if self.phase == Phase::NotBegun => self.begin(),
            Input::Succeeded(node) if self.is_running(node) => self.succeed(node),
            Input::Failed(node, class) if self.is_running(node) => self.retry_or_fail(node, class, now),
            Input::Woke => self.requested_wake = None,
            Input::Interrupted => self.drain(Outcome::Interrupted),
            Input::Begin | Input::Succeeded(_) | Input::Failed(..) => {}
        }
        if self.phase == Phase::Running {
            self.requeue_due(now);
            self.fill_slots();
        }
        self.finish_if_idle();
        mem::take(&mut self.actions)
    }

    fn is_running(&self, node: usize) -> bool {
        self.progress.get(node).is_some_and(|progress| progress.state == NodeState::Running)
    }

    fn begin(&mut self) {
        self.phase = Phase::Running;
        for node in 0..self.node_count {
            if self.progress[node].unmet_needs == 0 {
                self.enqueue(node);
            }
        }
    }

    fn enqueue(&mut self, node: usize) {
        if self.phase == Phase::Running {
            self.ready.push(node);
            self.actions.push(Action::Queued { node });
        }
    }

    fn end_attempt(&mut self, node: usize, failure: Option<ErrorClass>) {
        self.running -= 1;
        self.ready.release(node);
        let Some(governor) = &mut self.governor else { return };
        governor.record(failure);
        let (from, to) = (self.concurrency, governor.target());
        if from != to {
            self.concurrency = to;
            self.actions.push(Action::ConcurrencyChanged { from, to });
        }
    }

    fn succeed(&mut self, node: usize) {
        self.end_attempt(node, None);
        let mut done = vec![node];
        while let Some(node) = done.pop() {
            self.progress[node].state = NodeState::Succeeded;
            for dependent in self.graph.dependents(node).to_vec() {
                self.progress[dependent].unmet_needs -= 1;
                match self.progress[dependent].unmet_needs {
                    0 if dependent < self.node_count => self.enqueue(dependent),
                    0 => done.push(dependent),
                    _ => {}
                }
            }
        }
    }

    fn retry_or_fail(&mut self, node: usize, class: ErrorClass, now: Duration) {
        self.end_attempt(node, Some(class));
        let Progress { attempts, critical, .. } = self.progress[node];
        if self.phase == Phase::Running && class.is_retryable() && attempts < self.policy.attempts {
            let delay = backoff::delay(self.policy.seed, node, attempts);
            self.progress[node].state = NodeState::Retrying;
            self.sleeping.insert((now.saturating_add(delay), node));
            self.actions.push(Action::Retrying { node, attempt: attempts + 1, delay });
            return;
        }
        self.fail(node);
        if self.phase == Phase::Running && (self.policy.fail_fast || critical) {
            self.drain(Outcome::Failed { first: self.first_failure.unwrap_or(node) });
        }
    }

    fn fail(&mut self, node: usize) {
        self.progress[node].state = NodeState::Failed;
        self.first_failure.get_or_insert(node);
        self.actions.push(Action::Failed { node });
        // A barrier passes on the node that stopped it, since it is nothing that a user knows.
        let mut stopped = vec![(node, node)];
        while let Some((node, by)) = stopped.pop() {
            for &dependent in self.graph.dependents(node) {
                if mem::replace(&mut self.progress[dependent].state, NodeState::Blocked) == NodeState::Blocked
                {
                    continue;
                }
                if dependent < self.node_count {
                    self.actions.push(Action::Blocked { node: dependent, by });
                    stopped.push((dependent, dependent));
                } else {
                    stopped.push((dependent, by));
                }
            }
        }
    }

    /// A retry would be a new start, so the nodes that wait for one keep their last failure.
    fn drain(&mut self, outcome: Outcome) {
        self.phase = Phase::Draining(outcome);
        self.sleeping.clear();
        for node in 0..self.node_count {
            if self.progress[node].state == NodeState::Retrying {
                self.fail(node);
            }
        }
    }

    fn requeue_due(&mut self, now: Duration) {
        while let Some(&(due, node)) = self.sleeping.first() {
            if due > now {
                if self.requested_wake.replace(due) != Some(due) {
                    self.actions.push(Action::WakeAt(due));
                }
                return;
            }
            self.sleeping.pop_first();
            self.enqueue(node);
        }
    }

    fn fill_slots(&mut self) {
        while self.running < self.concurrency
            && let Some(node) = self.ready.take(&mut self.actions)
        {
            let progress = &mut self.progress[node];
            progress.state = NodeState::Running;
            progress.attempts += 1;
            self.running += 1;
            self.actions.push(Action::Start { node, attempt: progress.attempts });
        }
    }

    fn finish_if_idle(&mut self) {
        if self.running > 0 || !self.sleeping.is_empty() {
            return;
        }
        let outcome = match self.phase {
            Phase::NotBegun | Phase::Finished => return,
            Phase::Running => {
                self.first_failure.map_or(Outcome::Succeeded, |first| Outcome::Failed { first })
            }
            Phase::Draining(_) if self.states().all(|state| state == NodeState::Succeeded) => {
                Outcome::Succeeded
            }
            Phase::Draining(outcome) => outcome,
        };
        self.phase = Phase::Finished;
        self.actions.push(Action::Finish(outcome));
    }
}

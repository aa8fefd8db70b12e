//! The scheduler on random stacks, against a slow and obvious statement of its rules.

use std::collections::HashMap;
use std::time::Duration;

use bowline_core::ErrorClass;
use bowline_core::event::Command;
use bowline_stack::{Action, Footprint, Input, Node, NodeState, Outcome, Plan, Policy, Scheduler};
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use serde_json::json;

use crate::support::{releases, seeded};

fn random_plan(rng: &mut TestRng) -> Option<Plan> {
    let mut below = |bound: u32| rng.next_u32() % bound;
    let (clusters, waves, density) = (1 + below(2), 1 + below(3), 3 + below(20));
    let (mut ids, mut entries) = (Vec::new(), Vec::new());
    for number in 0..1 + below(16) {
        let (cluster, namespace, name) = (below(clusters), below(2), format!("r{}-{number}", below(9)));
        let needs: Vec<String> = ids.iter().filter(|_| below(density) == 0).cloned().collect();
        let (wave, critical, group) =
            (below(waves), below(12) == 0, ["g", "h", "''", "''"][below(4) as usize]);
        entries.push(format!(
            "{name}, cluster: {{name: c{cluster}}}, namespace: n{namespace}, needs: {needs:?}, \
             wave: {wave}, critical: {critical}, parallelismGroup: {group}"
        ));
        ids.push(format!("c{cluster}/n{namespace}/{name}"));
    }
    let tree = releases(&entries).with_flags(|flags| {
        flags.concurrency = Some(1 + below(6) as usize);
        flags.progressive_concurrency = Some(below(4) == 0);
        flags.parallelism_group_limit = Some(1 + below(2) as usize);
        flags.max_parallel_per_namespace = Some(below(4) as usize);
        flags.max_parallel_kind = Some([("Job".to_owned(), 1 + below(2) as usize)].into());
    });
    let plan = match tree.load() {
        Ok(stack) => stack.plan,
        Err(problems) => {
            assert!(clusters > 1 && problems.errors[0].message.starts_with("the waves"), "{problems:?}");
            return None;
        }
    };
    let footprint = |node: &Node| {
        let object = json!({"kind": if below(2) == 0 { "Job" } else { "Pod" }, "metadata": {"name": "x"}});
        (node.id.clone(), Footprint::new(&node.namespace, [&object], [""; 0]))
    };
    Some(plan.infer(&plan.nodes().iter().map(footprint).collect(), false).unwrap())
}

/// What a driver would know from the actions alone.
struct Model<'a> {
    plan: &'a Plan,
    command: Command,
    policy: Policy,
    states: Vec<NodeState>,
    attempts: Vec<u32>,
    retry_at: HashMap<usize, Duration>,
    wake_at: Option<Duration>,
    now: Duration,
    concurrency: usize,
    stopped: bool,
    interrupted: bool,
    started: Vec<usize>,
}

impl Model<'_> {
    fn in_state(&self, state: NodeState) -> Vec<usize> {
        (0..self.states.len()).filter(|&node| self.states[node] == state).collect()
    }

    fn waits_for(&self, node: usize, other: usize) -> bool {
        let (later, earlier) = if self.command == Command::Delete { (other, node) } else { (node, other) };
        let (later, earlier) = (&self.plan.nodes()[later], &self.plan.nodes()[earlier]);
        later.needs.iter().any(|need| need.id == earlier.id)
            || (later.cluster == earlier.cluster && later.effective_wave > earlier.effective_wave)
    }

    fn has_room_for(&self, node: usize) -> bool {
        let (nodes, limits) = (self.plan.nodes(), &self.plan.stack().runner.limits);
        let (node, running) = (&nodes[node], self.in_state(NodeState::Running));
        let count =
            |alike: &dyn Fn(&Node) -> bool| running.iter().filter(|&&other| alike(&nodes[other])).count();
        let group = count(&|other| {
            other.parallelism_group.is_some() && other.parallelism_group == node.parallelism_group
        });
        let namespace =
            count(&|other| (&other.cluster, &other.namespace) == (&node.cluster, &node.namespace));
        let kind = count(&|other| other.primary_kind == node.primary_kind);
        running.len() < self.concurrency
            && group < limits.parallelism_group_limit
            && (limits.max_parallel_per_namespace == 0 || namespace < limits.max_parallel_per_namespace)
            && limits
                .max_parallel_kind
                .get(node.primary_kind.as_ref().unwrap())
                .is_none_or(|&limit| kind < limit)
    }

    fn startable(&self) -> Vec<usize> {
        let all = 0..self.states.len();
        let may_start = |&node: &usize| {
            let is_due = self.states[node] == NodeState::Retrying && self.retry_at[&node] <= self.now;
            (self.states[node] == NodeState::Planned || is_due)
                && all
                    .clone()
                    .all(|other| self.states[other] == NodeState::Succeeded || !self.waits_for(node, other))
                && self.has_room_for(node)
        };
        all.clone().filter(may_start).filter(|_| !self.stopped).collect()
    }

    fn has_stopped_others(&self, node: usize) -> bool {
        matches!(self.states[node], NodeState::Failed | NodeState::Blocked)
    }

    fn observe(&mut self, action: Action) -> Option<Outcome> {
        match action {
            Action::Start { node, attempt } => {
                let startable = self.startable();
                assert!(startable.contains(&node), "{node} starts before its needs, or above a budget");
                let wave = |node: usize| self.plan.nodes()[node].effective_wave;
                let waves = startable.into_iter().map(wave);
                assert_eq!(
                    Some(wave(node)),
                    if self.command == Command::Delete { waves.max() } else { waves.min() }
                );
                self.attempts[node] += 1;
                assert!(attempt == self.attempts[node] && attempt <= self.policy.attempts);
                self.states[node] = NodeState::Running;
                self.started.push(node);
            }
            Action::Retrying { node, delay, .. } => {
                self.retry_at.insert(node, self.now + delay);
            }
            Action::Failed { node } => {
                assert_eq!(self.states[node], NodeState::Retrying);
                self.states[node] = NodeState::Failed;
                self.stopped |= self.policy.fail_fast || self.plan.nodes()[node].critical;
            }
            Action::Blocked { node, by } => {
                assert!(
                    self.states[node] == NodeState::Planned
                        && self.has_stopped_others(by)
                        && self.waits_for(node, by)
                );
                self.states[node] = NodeState::Blocked;
            }
            Action::WakeAt(due) => self.wake_at = Some(due),
            Action::ConcurrencyChanged { to, .. } => {
                assert!((1..=self.plan.stack().runner.concurrency).contains(&to));
                self.concurrency = to;
            }
            Action::Finish(outcome) => return Some(outcome),
            Action::Queued { .. } | Action::BudgetWait { .. } => {}
        }
        None
    }

    /// Lets time pass until something happens. `trouble` is the chance of a failure, in hundredths.
    fn next_input(&mut self, rng: &mut TestRng, trouble: u32) -> Input {
        let mut below = |bound: usize| rng.next_u32() as usize % bound;
        let running = self.in_state(NodeState::Running);
        let later = self.now + Duration::from_millis(below(900) as u64);
        if let Some(due) = self.wake_at.take_if(|due| running.is_empty() || *due <= later) {
            self.now = due;
            return Input::Woke;
        }
        assert!(!running.is_empty(), "nothing runs, and nothing will");
        self.now = later;
        if below(2000) < trouble as usize {
            (self.stopped, self.interrupted) = (true, true);
            return Input::Interrupted;
        }
        let node = running[below(running.len())];
        if below(100) >= trouble as usize {
            self.states[node] = NodeState::Succeeded;
            return Input::Succeeded(node);
        }
        self.states[node] = NodeState::Retrying;
        Input::Failed(node, [ErrorClass::Other, ErrorClass::Timeout, ErrorClass::RateLimit][below(3)])
    }

    fn check_end(&self, outcome: Outcome) {
        let all = 0..self.states.len();
        assert_eq!([NodeState::Running, NodeState::Retrying].map(|state| self.in_state(state).len()), [0, 0]);
        for node in self.in_state(NodeState::Planned) {
            assert!(
                self.stopped
                    && !all
                        .clone()
                        .any(|other| self.has_stopped_others(other) && self.waits_for(node, other))
            );
        }
        assert_eq!(outcome == Outcome::Succeeded, self.in_state(NodeState::Succeeded).len() == all.len());
        match outcome {
            Outcome::Failed { first } => {
                assert!(self.states[first] == NodeState::Failed && !self.interrupted)
            }
            Outcome::Interrupted => assert!(self.interrupted),
            Outcome::Succeeded => {}
        }
    }
}

fn run(plan: &Plan, rng: &mut TestRng) {
    let command = if rng.next_u32().is_multiple_of(3) { Command::Delete } else { Command::Apply };
    let policy = Policy {
        fail_fast: rng.next_u32().is_multiple_of(3),
        attempts: 1 + rng.next_u32() % 3,
        seed: rng.next_u64(),
    };
    let trouble = rng.next_u32() % 3 * 15;
    let mut scheduler = Scheduler::new(plan, command, policy);
    let runner = &plan.stack().runner;
    let mut model = Model {
        plan,
        command,
        policy,
        states: vec![NodeState::Planned; plan.nodes().len()],
        attempts: vec![0; plan.nodes().len()],
        retry_at: HashMap::new(),
        wake_at: None,
        now: Duration::ZERO,
        concurrency: if runner.progressive_concurrency { runner.adaptive.min } else { runner.concurrency },
        stopped: false,
        interrupted: false,
        started: Vec::new(),
    };
    let mut input = Input::Begin;
    for _ in 0..1000 {
        let retry_is_owed = matches!(input, Input::Failed(node, class)
            if class.is_retryable() && !model.stopped && model.attempts[node] < policy.attempts);
        let actions = scheduler.step(model.now, input);
        assert_eq!(actions.iter().any(|action| matches!(action, Action::Retrying { .. })), retry_is_owed);
        let outcome = actions.into_iter().fold(None, |earlier, action| {
            assert_eq!(earlier, None, "an action follows the end");
            model.observe(action)
        });
        assert_eq!(model.startable(), [0; 0], "a usable slot is idle");
        assert_eq!(scheduler.states().collect::<Vec<_>>(), model.states);
        if let Some(outcome) = outcome {
            if trouble == 0 && plan.stack().runner.concurrency == 1 {
                assert_eq!(model.started, plan.order(command));
            }
            return model.check_end(outcome);
        }
        input = model.next_input(rng, trouble);
    }
    panic!("the run does not end");
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn random_runs_keep_every_rule(mut rng in Just(()).prop_perturb(|(), rng| rng)) {
        if let Some(plan) = random_plan(&mut rng) {
            run(&plan, &mut rng);
        }
    }
}

//! The scheduler, one step at a time. Nodes are numbered in the order of their names.

use std::time::Duration;

use bowline_core::ErrorClass::{self, Other, RateLimit, Timeout};
use bowline_core::event::Command;
use bowline_stack::Action::{
    self, Blocked, BudgetWait, ConcurrencyChanged, Failed, Finish, Queued, Retrying, Start, WakeAt,
};
use bowline_stack::{Budget, BudgetScope, Input, NodeState, Outcome, Policy, Scheduler};

use crate::support::{TestStack, releases};

const NOW: Duration = Duration::ZERO;
const CONTINUE: Policy = Policy { fail_fast: false, attempts: 1, seed: 7 };

fn begun(tree: &TestStack, policy: Policy) -> Scheduler {
    let mut scheduler = Scheduler::new(&tree.plan(), Command::Apply, policy);
    scheduler.step(NOW, Input::Begin);
    scheduler
}

fn first_attempt(node: usize) -> Action {
    Start { node, attempt: 1 }
}

#[test]
fn a_failure_blocks_all_below_it_and_the_later_waves() {
    let mut scheduler =
        begun(&releases(&["a", "b, needs: [a]", "c, needs: [b]", "d", "e, wave: 1"]), CONTINUE);
    assert_eq!(
        scheduler.step(NOW, Input::Failed(0, Other)),
        [
            Failed { node: 0 },
            Blocked { node: 1, by: 0 },
            Blocked { node: 4, by: 0 },
            Blocked { node: 2, by: 1 }
        ]
    );
    assert_eq!(scheduler.step(NOW, Input::Succeeded(3)), [Finish(Outcome::Failed { first: 0 })]);
    assert_eq!(scheduler.step(NOW, Input::Interrupted), []);
}

#[test]
fn a_critical_failure_stops_even_a_run_that_continues() {
    let mut scheduler = begun(&releases(&["a, critical: true", "b", "c, needs: [b]"]), CONTINUE);
    assert_eq!(scheduler.step(NOW, Input::Failed(0, Other)), [Failed { node: 0 }]);
    assert_eq!(scheduler.step(NOW, Input::Succeeded(1)), [Finish(Outcome::Failed { first: 0 })]);
    assert_eq!(scheduler.states().last(), Some(NodeState::Planned));
}

#[test]
fn an_interrupt_between_nodes_is_not_a_success() {
    let mut scheduler = begun(&releases(&["a", "b, needs: [a]"]), CONTINUE);
    assert_eq!(scheduler.step(NOW, Input::Interrupted), []);
    assert_eq!(scheduler.step(NOW, Input::Succeeded(0)), [Finish(Outcome::Interrupted)]);
}

#[test]
fn reports_on_nodes_that_are_not_running_change_nothing() {
    let mut scheduler = begun(&releases(&["a", "b, needs: [a]"]), CONTINUE);
    for input in [Input::Begin, Input::Succeeded(1), Input::Failed(9, Other), Input::Woke] {
        assert_eq!(scheduler.step(NOW, input), []);
    }
}

#[test]
fn backoff_doubles_up_to_twenty_seconds() {
    let mut scheduler = begun(&releases(&["a"]), Policy { attempts: 8, ..CONTINUE });
    let mut now = NOW;
    for (attempt, seconds) in (2..).zip([0.8, 1.6, 3.2, 6.4, 12.8, 20.0, 20.0]) {
        let actions = scheduler.step(now, Input::Failed(0, Timeout));
        let [Retrying { delay, .. }, WakeAt(due)] = actions[..] else { panic!("{actions:?}") };
        assert!((0.8..=1.2).contains(&(delay.as_secs_f64() / seconds)), "{delay:?}");
        assert_eq!(scheduler.step(now, Input::Woke), [WakeAt(now + delay)], "woken early, it asks again");
        now = due;
        assert_eq!(scheduler.step(now, Input::Woke), [Queued { node: 0 }, Start { node: 0, attempt }]);
    }
    assert_eq!(scheduler.step(now, Input::Failed(0, Timeout))[0], Failed { node: 0 });
}

#[test]
fn a_node_behind_a_budget_holds_no_slot_and_is_reported_once() {
    let tree = releases(&["a, parallelismGroup: g", "b, parallelismGroup: g", "c", "d"]);
    let plan = tree.with_flags(|flags| flags.concurrency = Some(2)).plan();
    let mut scheduler = Scheduler::new(&plan, Command::Apply, CONTINUE);
    let budget = Budget { scope: BudgetScope::Group("g".to_owned()), limit: 1 };
    assert_eq!(
        scheduler.step(NOW, Input::Begin)[4..],
        [first_attempt(0), BudgetWait { node: 1, budget }, first_attempt(2)]
    );
    assert_eq!(scheduler.step(NOW, Input::Succeeded(2)), [first_attempt(3)]);
    assert_eq!(scheduler.step(NOW, Input::Succeeded(0)), [first_attempt(1)]);
}

/// The concurrency after each outcome, as digits. Each letter is an outcome: `.` is a success.
fn adaptive_targets(outcomes: &str) -> String {
    let entries: Vec<_> = (0..60).map(|number| format!("r{number:02}")).collect();
    let tree = releases(&entries).with_flags(|flags| {
        (flags.progressive_concurrency, flags.concurrency) = (Some(true), Some(6));
        flags.adaptive_window = Some(8);
    });
    let mut scheduler = begun(&tree, CONTINUE);
    let mut reported = 1;
    let mut targets = String::new();
    for (node, outcome) in outcomes.chars().enumerate() {
        let class = [
            ('R', RateLimit),
            ('T', Timeout),
            ('C', ErrorClass::Conflict),
            ('U', ErrorClass::Unavailable),
            ('O', Other),
        ];
        let class = class.into_iter().find(|&(letter, _)| letter == outcome);
        for action in
            scheduler.step(NOW, class.map_or(Input::Succeeded(node), |(_, class)| Input::Failed(node, class)))
        {
            if let ConcurrencyChanged { from, to } = action {
                assert_eq!(std::mem::replace(&mut reported, to), from);
            }
        }

        targets.push_str(&reported.to_string());
    }
    targets
}

#[test]
fn concurrency_adapts_to_how_the_cluster_fares() {
    let ramp = ("..........", "1223344556");
    for (outcomes, targets, rule) in [
        ("....", "6666", "never above the setting"),
        ("RRR", "311", "halved, but never below the minimum"),
        ("R........", "333333334", "no growth while a rate limit is in the window"),
        ("TT.....", "6555556", "a repeated timeout lowers it, with a cooldown of three"),
        ("UO......", "33333334", "a milder failure does not shorten the cooldown"),
        ("CC...", "65556", "a repeated conflict lowers it, with a cooldown of one"),
        ("OOT", "665", "one timeout is enough when much else fails"),
    ] {
        assert_eq!(
            adaptive_targets(&format!("{}{outcomes}", ramp.0)),
            format!("{}{targets}", ramp.1),
            "{rule}"
        );
    }
}

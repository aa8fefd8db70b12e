use bowline::event::{Command, ObjectChange, Outcome, PlannedNode, RunStatus};
use bowline_core::event::facts;
use console::{measure_text_width, strip_ansi_codes};
use serde_json::json;

use super::*;

fn id(name: &str) -> NodeId {
    NodeId::new("prod", "shop", name)
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

/// A run of the nodes, each with the names of its needs, after the events, each with its time.
fn state(nodes: &[(&str, &[&str])], events: Vec<(i64, EventKind)>) -> State {
    viewed("", nodes, events)
}

/// As `state`, with these flags of the console.
fn viewed(flags: &str, nodes: &[(&str, &[&str])], events: Vec<(i64, EventKind)>) -> State {
    use clap::{Args, FromArgMatches};
    let command = View::augment_args(clap::Command::new("").no_binary_name(true));
    let view = View::from_arg_matches(&command.get_matches_from(flags.split_whitespace())).unwrap();
    let nodes = nodes
        .iter()
        .map(|(name, needs)| PlannedNode::new(id(name), needs.iter().map(|need| id(need)).collect()))
        .collect();
    let opening = EventKind::from(facts::RunStarted {
        run_id: "r".into(),
        command: Command::Apply,
        stack: "shop".into(),
        profile: None,
        concurrency: 32,
        nodes,
        clusters: Vec::new(),
    });
    let mut state = State::new(view);
    for (time, kind) in [(0, opening)].into_iter().chain(events) {
        state.record(&Event::new(0, at(time), kind));
    }
    state
}

fn started(name: &str) -> EventKind {
    EventKind::from(facts::NodeStarted { node: id(name), attempt: 1 })
}

fn installed(name: &str) -> EventKind {
    EventKind::from(facts::NodeSucceeded { node: id(name), outcome: Outcome::Installed { revision: 1 } })
}

fn waiting(name: &str, reason: &str, stalled: bool) -> EventKind {
    let object =
        serde_json::from_value(json!({"group": "apps", "kind": "Deployment", "name": name})).unwrap();
    EventKind::from(facts::NodeWaiting { node: id(name), object, reason: reason.into(), stalled, others: 0 })
}

#[test]
fn the_frame_puts_trouble_first_and_says_what_each_node_waits_for() {
    let events = vec![
        (0, started("db")),
        (1, waiting("db", "0 of 1 pods ready", false)),
        (2, started("cache")),
        (3, waiting("cache", "pod cache-1: container redis: ImagePullBackOff: Back-off pulling image", true)),
    ];
    let state = state(&[("api", &["db"]), ("cache", &[]), ("db", &[])], events);
    insta::assert_snapshot!(strip_ansi_codes(&frame::render(&state, at(65), (80, 24)).join("\n")), @r"
    apply shop • 0/3 done • 2/32 running • 1m05s
    ! cache  1m03s  Deployment cache: pod cache-1: container redis:
                    ImagePullBackOff: Back-off pulling image
    ▶ db     1m05s  Deployment db: 0 of 1 pods ready
    ");
}

#[test]
fn a_thousand_running_nodes_fit_a_small_terminal() {
    let names: Vec<String> =
        (0..1000).map(|number| format!("a-service-with-a-rather-long-name-{number}")).collect();
    let nodes: Vec<(&str, &[&str])> = names.iter().map(|name| (name.as_str(), &[][..])).collect();
    let events = names
        .iter()
        .flat_map(|name| [(0, started(name)), (1, waiting(name, &"宽".repeat(90), false))])
        .collect();
    let frame = frame::render(&viewed("--console-details", &nodes, events), at(2), (80, 24));
    assert!(frame.len() < 24 && frame.iter().all(|line| measure_text_width(line) < 80));
    assert_eq!(strip_ansi_codes(frame.last().unwrap()), "  and 980 more");
}

#[test]
fn the_critical_path_follows_the_needs_that_ended_last() {
    let events = vec![
        (0, started("db")),
        (0, started("cache")),
        (2, installed("cache")),
        (7, installed("db")),
        (10, started("api")),
        (12, installed("api")),
        (12, EventKind::from(facts::RunFinished { status: RunStatus::Succeeded, error: None })),
    ];
    let state = state(&[("api", &["cache", "db"]), ("cache", &[]), ("db", &[])], events);
    insta::assert_snapshot!(strip_ansi_codes(summary::render(&state, LogLevel::Info).unwrap().trim()), @r"
    apply shop succeeded in 12.0s: 3 installed
    Critical path: db 7.0s → api 2.0s, plus 3.0s held back
    ");
}

#[test]
fn a_log_tells_of_trouble_at_once_and_of_plain_waiting_now_and_then() {
    let mut state = state(&[("db", &[])], vec![(0, started("db"))]);
    assert!(!state.record(&Event::new(0, at(1), waiting("db", "0 of 1 pods ready", false))));
    assert_eq!([9, 10, 39, 40].map(|time| state.overdue(at(time)).len()), [0, 1, 0, 1]);
    assert_eq!(
        lines::reminder(&state.nodes[0], at(40)),
        "1970-01-01T00:00:40.000Z\tnode-waiting\tprod/shop/db\t1\tafter 40.0s: Deployment db: 0 of 1 pods ready"
    );
    let told = [41, 42].map(|time| state.record(&Event::new(0, at(time), waiting("db", "no image", true))));
    assert_eq!(told, [true, false]);
}

#[test]
fn a_log_passes_over_the_objects_that_only_serve_a_charts_hooks() {
    let hook = |name: &str| {
        EventKind::from(facts::HookStarted { node: Some(id("db")), hook: name.into(), stage: "s".into() })
    };
    let deleted = |kind: &str| {
        EventKind::from(facts::ObjectChanged {
            node: id("db"),
            object: serde_json::from_value(json!({"group": "", "kind": kind, "name": "x"})).unwrap(),
            change: ObjectChange::Deleted,
        })
    };
    let mut state = state(&[("db", &[])], vec![(0, started("db"))]);
    let told =
        [hook("Role/x"), hook("Job/x"), hook("smoke"), deleted("Role"), deleted("Job"), deleted("Service")]
            .map(|kind| state.record(&Event::new(0, at(1), kind)));
    assert_eq!(told, [false, true, true, false, false, true]);
}

#[test]
fn a_warning_that_many_nodes_repeat_is_counted_after_the_first_few() {
    let warning = |name: &str| {
        EventKind::from(facts::Warning { node: Some(id(name)), warning: Diagnostic::new("old API") })
    };
    let mut state = state(&[], Vec::new());
    let told = ["a", "b", "c", "d", "e"].map(|name| state.record(&Event::new(0, at(1), warning(name))));
    assert_eq!((told, state.repeated_warnings()), ([true, true, true, false, false], 2));
}

#[test]
fn the_panel_of_hooks_keeps_the_latest_and_a_filter_hides_the_nodes_that_are_well() {
    let hook = |name: &str| {
        EventKind::from(facts::HookStarted {
            node: Some(id("db")),
            hook: name.into(),
            stage: "preApply".into(),
        })
    };
    let events = vec![(1, started("db")), (1, hook("one")), (2, hook("two")), (3, hook("three"))];
    let state = viewed("--console-hooks-tail 2 --console-filter failed", &[("db", &[])], events);
    insta::assert_snapshot!(strip_ansi_codes(&frame::render(&state, at(4), (80, 24)).join("\n")), @r"
    apply shop • 0/1 done • 1/32 running • 4.0s
      ↳ db: running the preApply hook two
      ↳ db: running the preApply hook three
    ");
}

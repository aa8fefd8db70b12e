//! Clients, connections and agents that go away in mid-run, and many runs at once.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::documents::{SETTINGS, config_map};
use crate::support::{Relay, TestAgent, TestStack, checkout, eventually};

const HOOKS: &str = "allow: [script-hooks]";

/// The example in a namespace of the test's own, with a hook that holds `api` back.
fn shop(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.copy(&checkout("examples/shop"), ".").edit("stack.yaml", ": shop", &format!(": {name}"));
    stack.edit("foundation/namespace.yaml", "name: shop", &format!("name: {name}"));
    let api = "chart: ./charts/api";
    stack.edit("stack.yaml", api, &format!("{api}\n    hooks: {{preApply: [{}]}}", stack.gate("gate")));
    stack
}

fn gated(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.chart("app", &[SETTINGS]).app(&format!("hooks: {{preApply: [{}]}}", stack.gate("gate")));
    stack
}

#[track_caller]
fn assert_whole(events: &[Value]) {
    let numbers: Vec<u64> = events.iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as u64));
    assert_eq!(events.last().unwrap()["type"], "run-finished");
}

#[test]
fn a_run_outlives_its_client_and_another_replays_all_of_it() {
    let stack = shop("agent-shop");
    let agent = TestAgent::start(&stack, HOOKS, "");
    let mut first = agent.start_signed("apply --output json");
    first.wait_for("at the gate");
    first.signal(Signal::KILL);
    let seen = first.finish().events();

    let mut second = stack.start(&mut agent.command("status --follow --output raw --tail 1000"));
    second.wait_for("at the gate");
    stack.open_gate("gate");
    let second = second.finish().succeeds();
    let replayed = &second.events()[1..];
    assert_whole(replayed);
    assert_eq!(replayed[..seen.len()], seen);
    assert_eq!(
        second.outcomes(),
        "api installed 1, db installed 1, foundation installed 1, storefront installed 1"
    );
    assert!(stack.has("Deployment", "storefront"));

    agent.run("status --output tty").succeeds().prints("at the gate");
    agent
        .run("audit")
        .succeeds()
        .prints("ci at 127.0.0.1, with a bundle that ed25519:")
        .prints("events verify");
    assert!(!stack.path(".bowline/stack/state.sqlite").exists());
}

#[test]
fn the_same_request_heals_a_run_whose_agent_was_killed() {
    let stack = shop("agent-killed");
    let agent = TestAgent::start(&stack, HOOKS, "");
    agent.bundle("plan.tgz");
    let request = "apply --from-bundle plan.tgz --run-id deploy --lock-ttl 5s --output json";
    let mut client = stack.start(&mut agent.command(request));
    client.wait_for("at the gate");
    let address = agent.address().to_owned();
    drop(agent);

    let agent = TestAgent::listen(&stack, &address);
    client.finish().fails_with(&["the agent has lost the run", "send the same request again"]);
    eventually("the run's process is gone", || agent.statuses() == ["abandoned"]);
    stack.open_gate("gate");
    let healed = agent.run(request).succeeds().prints("deploy-2");
    assert!(
        healed.outcomes().starts_with("api installed 1, db unchanged 1, foundation unchanged 1, storefront"),
        "{healed}"
    );
    assert_eq!(agent.statuses(), ["succeeded", "abandoned"]);
}

#[test]
fn a_request_that_is_sent_twice_is_one_run_and_a_broken_connection_loses_nothing() {
    let stack = gated("agent-twice");
    let mut agent = TestAgent::start(&stack, HOOKS, "");
    agent.bundle("plan.tgz");
    let relay = Relay::start(agent.address());
    agent.url = format!("http://{}", relay.address);
    let request = "apply --from-bundle plan.tgz --output json";
    let mut clients = [(); 2].map(|()| stack.start(&mut agent.command(request)));
    clients.iter_mut().for_each(|client| client.wait_for("at the gate"));
    relay.cut();
    stack.open_gate("gate");
    agent.process.wait_for("request-ended");
    relay.mend();
    let [first, second] = clients.map(|client| client.finish().succeeds().events());
    assert_whole(&first);
    assert_eq!(first, second);

    assert_eq!(agent.run(request).succeeds().prints("already carried out this request").events(), first);
    assert_eq!(agent.statuses(), ["succeeded"]);
    assert_eq!(agent.signed(request).succeeds().outcomes(), "app unchanged 1");
}

#[test]
fn ctrl_c_stops_the_run_and_sigterm_lets_it_end() {
    let stack = gated("agent-signals");
    let mut agent = TestAgent::start(&stack, HOOKS, "");
    let mut client = agent.start_signed("apply");
    client.wait_for("at the gate");
    client.signal(Signal::INT);
    assert_eq!(client.finish().prints("interrupted").code, Some(130));
    assert_eq!(agent.statuses(), ["interrupted"]);

    let mut client = agent.start_signed("apply");
    client.wait_for("at the gate");
    agent.process.signal(Signal::TERM);
    agent.process.wait_for("draining");
    assert_eq!((agent.get("/healthz").0, agent.get("/readyz").0), (200, 503));
    let (_, metrics) = agent.get("/metrics");
    for line in ["bowline_agent_runs 1", "bowline_agent_draining 1", r#"_count{outcome="interrupted"} 1"#] {
        assert!(metrics.contains(line), "{metrics}");
    }
    agent.start_signed("diff").wait_for("the agent is shutting down");
    stack.open_gate("gate");
    client.finish().succeeds();
    agent.process.finish().succeeds();
    assert_eq!(stack.revisions("app"), "1 deployed");
}

#[test]
fn a_run_beyond_the_limit_waits_and_a_listener_beyond_it_is_refused() {
    let stack = gated("agent-limits");
    let agent = TestAgent::start(&stack, HOOKS, "limits: {runs: 1, listeners: 1, keptLogs: 1}");
    let mut first = agent.start_signed("apply");
    first.wait_for("at the gate");
    let log = "/v1/stacks/agent-limits/requests/1/messages";
    assert_eq!(agent.get(log).0, 503);
    let mut second = agent.start_signed("diff --detailed-exitcode");
    second.wait_for("limit of 1 runs");
    stack.open_gate("gate");
    first.finish().succeeds();
    second.finish().succeeds();
    assert_eq!(agent.get(log).0, 404);
    agent.run("status --follow").succeeds().prints("installed, revision 1");
}

#[test]
fn twenty_stacks_end_as_they_would_locally_beside_fifty_listeners_of_which_one_never_reads() {
    let stack = TestStack::new("agent-load");
    let agent = TestAgent::start(&stack, HOOKS, "");
    // More than the sockets between the agent and a listener hold.
    let flood =
        "{type: script, script: {command: [bash, -c, 'for i in {1..999}; do printf \"%1999s\\n\" x; done']}}";
    let clients: Vec<_> = (0..20)
        .map(|n| {
            let after = match n {
                0 => [flood; 4].join(", "),
                1 => "{type: script, script: {command: ['false']}}".to_owned(),
                _ => String::new(),
            };
            let hooks = format!("{{preApply: [{}], postApply: [{after}]}}", stack.gate("gate"));
            let text = format!(
                "name: agent-load-{n}\ndefaults: {{namespace: agent-load-{n}, apply: {{createNamespace: true}}}}\n\
                 releases: [{{name: app, chart: ./app, hooks: {hooks}}}]"
            );
            stack.chart(&format!("{n}/app"), &[&config_map("note", "")]).file(&format!("{n}/stack.yaml"), text);
            stack.file(&format!("{n}/app/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
            agent.start_signed(&format!("apply --config {n} --output json"))
        })
        .collect();
    let clients: Vec<_> =
        clients.into_iter().map(|mut client| (client.wait_for("at the gate"), client).1).collect();

    let log = |n: usize| format!("/v1/stacks/agent-load-{n}/requests/1/messages?follow=true");
    let mut deaf = TcpStream::connect(agent.address()).unwrap();
    write!(
        deaf,
        "GET {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n",
        log(0),
        TestAgent::TOKEN
    )
    .unwrap();
    let listeners =
        |count: usize| agent.get("/metrics").1.contains(&format!("bowline_agent_listeners {count}\n"));
    let (runs, logs) = thread::scope(|scope| {
        let agent = &agent;
        let readers: Vec<_> = (1..50).map(|n| scope.spawn(move || agent.get(&log(n % 20)).1)).collect();
        eventually("all are listening", || listeners(20 + 50));
        stack.open_gate("gate");
        let logs: Vec<String> = readers.into_iter().map(|reader| reader.join().unwrap()).collect();
        (Vec::from_iter(clients.into_iter().map(|client| client.finish())), logs)
    });
    for (n, run) in runs.iter().enumerate() {
        let wanted = if n == 1 { (Some(1), "app failed") } else { (Some(0), "app installed 1") };
        assert_eq!((run.code, run.outcomes().as_str()), wanted, "{run}");
        assert_whole(&run.events());
    }
    for (log, n) in logs.iter().zip(1..) {
        assert_eq!(
            log.lines().filter(|line| line.starts_with(r#"{"event""#)).count(),
            runs[n % 20].stdout.lines().count()
        );
    }
    drop(deaf);
    eventually("no listener is left", || listeners(0));
    assert_eq!(stack.path("../agent/state/scratch").read_dir().unwrap().count(), 0);
}

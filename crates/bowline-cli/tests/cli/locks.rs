//! One run of a stack at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::access::token;
use crate::support::documents::{SETTINGS, delayed, job};
use crate::support::{Proxy, Running, TestCluster, TestStack, Verdict, eventually};

/// The node `slow` is not done until the file `go` exists. Each of the others is a ConfigMap.
pub fn gated(stack: TestStack, others: &[&str]) -> TestStack {
    let slow = "name: slow, chart: ./settings, hooks: {postApply: [{name: gate, type: script, script: {command: [./gate]}}]}";
    let stack = stack.with_workloads();
    stack.script("gate", "until test -e go; do sleep 0.05; done").releases(&[&[slow], others].concat());
    stack
}

/// Returns while the run is held up by `slow`.
pub fn hold(stack: &TestStack, flags: &str) -> Running {
    let mut running = stack.start(&mut stack.command(&format!("apply -o json {flags}")));
    running.wait_for("hook-started");
    running
}

/// In any namespace.
pub fn leases(stack: &TestStack) -> Vec<Value> {
    let is_own = |lease: &Value| {
        let namespaces = lease["metadata"]["annotations"]["bowline.dev/namespaces"].as_str();
        namespaces.is_some_and(|list| list.split(',').any(|namespace| namespace == stack.name))
    };
    stack.cluster().list("Lease", None).into_iter().filter(is_own).collect()
}

#[test]
fn a_second_run_names_the_holder_whatever_it_selects_or_waits_and_reads_afresh() {
    let first = gated(TestStack::new("locked"), &["name: next, chart: ./settings, needs: [slow]"]);
    // Another checkout, which has gained a node in another namespace.
    let extra = "name: extra, chart: ./settings, namespace: a-locked";
    let second = gated(TestStack::new("locked"), &["name: next, chart: ./settings, needs: [slow]", extra]);
    second.file("go", "");
    let holder = hold(&first, "--lock-owner ada --run-id first --lock-ttl 8s");
    assert_eq!(leases(&first).iter().map(|it| &it["metadata"]["namespace"]).collect::<Vec<_>>(), ["locked"]);

    let refused = ["apply --release extra", "delete --lock-owner ada", "rollback slow --lock-wait 1s"];
    for run in refused.map(|arguments| second.start(&mut second.command(arguments))) {
        run.finish().fails_with(&["the stack is locked by ada (apply, run first)", "--lock-wait"]);
    }
    assert!(second.cluster().get("Namespace", "", "a-locked").is_none());
    for preview in ["apply --plan-only", "apply --dry-run", "diff"] {
        second.run(preview).succeeds();
    }

    let mut waiter = second.start(&mut second.command("apply -o json --lock-wait 3m"));
    waiter.wait_for("lock-waiting");
    first.file("go", "");
    assert_eq!(holder.finish().succeeds().outcomes(), "next installed 1, slow installed 1");
    assert_eq!(
        waiter.finish().succeeds().outcomes(),
        "extra installed 1, next unchanged 1, slow unchanged 1"
    );
    assert_eq!(leases(&first), [Value::Null; 0]);
}

#[test]
fn of_runs_that_start_together_in_an_empty_namespace_one_installs() {
    let checkouts = [(); 3].map(|()| TestStack::new("together").with_workloads());
    for checkout in &checkouts {
        checkout.releases(&["name: app, chart: ./workload, set: {delay: 1s}"]).edit(
            "stack.yaml",
            "name: together\n",
            "",
        );
    }
    let runs = checkouts.each_ref().map(|it| it.start(&mut it.command("apply -o json --lock-wait 3m")));
    let mut outcomes = runs.map(|run| run.finish().succeeds().outcomes());
    outcomes.sort();
    assert_eq!(outcomes, ["app installed 1", "app unchanged 1", "app unchanged 1"]);
}

#[test]
fn a_dead_holder_is_waited_out_whatever_its_clock_said() {
    let stack = gated(TestStack::new("dead-holder"), &[]);
    drop(hold(&stack, "--lock-ttl 2s --lock-owner ada"));
    let name = leases(&stack)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    stack.patch("Lease", &name, json!({"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}}));
    let run = stack.file("go", "").applies("", "slow unchanged 1");
    assert_eq!(run.events_of("lock-waiting")[0]["holder"], "ada");
    assert!(leases(&stack).is_empty());
}

#[test]
fn a_run_that_was_frozen_past_its_lock_writes_nothing_more() {
    let stack = gated(TestStack::new("frozen"), &["name: next, chart: ./settings, needs: [slow]"]);
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    let frozen = hold(&stack, "--lock-ttl 1s -k proxy.yaml");
    frozen.signal(Signal::STOP);
    stack.file("go", "").applies("--release slow", "slow unchanged 1");
    let before = proxy.seen().len();
    frozen.signal(Signal::CONT);
    frozen.finish().fails_with(&["this run has lost its lock"]);
    let writes =
        proxy.seen().split_off(before).into_iter().filter(|it| it.method != "GET" && !it.is_for_lock());
    assert_eq!(writes.map(|request| request.path).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_takeover_stops_a_live_holder() {
    let stack = TestStack::new("ousted").with_workloads();
    stack.releases(&["name: app, chart: ./workload, set: {delay: 1h}"]);
    let mut ousted = stack.start(&mut stack.command("apply -o json --lock-ttl 5s"));
    ousted.wait_for(r#""phase":"wait""#);
    stack.releases(&["name: app, chart: ./workload"]).applies("--takeover", "app installed 2");
    ousted.finish().fails_with(&["this run has lost its lock"]);
    assert_eq!(stack.revisions("app"), "1 failed, 2 deployed");
}

#[test]
fn writes_wait_while_the_lock_cannot_be_renewed() {
    let stack = gated(TestStack::new("in-doubt"), &["name: next, chart: ./settings, needs: [slow]"]);
    let is_down = Arc::new(AtomicBool::new(false));
    let refuses = is_down.clone();
    let proxy =
        Proxy::start(&stack, move |request| match request.is_for_lock() && refuses.load(Ordering::Relaxed) {
            true => Verdict::status(503, "ServiceUnavailable", "down"),
            false => Verdict::Forward,
        });
    let mut running = hold(&stack, "--lock-ttl 1s -k proxy.yaml");
    is_down.store(true, Ordering::Relaxed);
    let before = proxy.seen().len();
    eventually("renewals have failed for longer than the lock lasts", || proxy.seen().len() > before + 20);
    stack.file("go", "");
    running.wait_for("has not been renewed in time");
    assert_eq!(stack.revisions("next"), "");
    is_down.store(false, Ordering::Relaxed);
    assert_eq!(running.finish().succeeds().outcomes(), "next installed 1, slow installed 1");
}

#[test]
fn rights_to_one_namespace_are_enough_and_without_leases_a_run_warns() {
    let stack = gated(TestStack::new("lock-rights"), &[]);
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token(&stack)});
    stack.file("tenant.yaml", config.to_string());
    let holder = hold(&stack, "--lock-owner admin --lock-ttl 8s");
    stack.run("apply -k tenant.yaml").fails_with(&["locked by admin"]);
    stack.file("go", "");
    holder.finish().succeeds();
    assert!(stack.applies("-k tenant.yaml", "slow unchanged 1").events_of("warning").is_empty());

    let proxy = Proxy::start(&stack, |request| match request.is_for_lock() {
        true => Verdict::status(403, "Forbidden", "no"),
        false => Verdict::Forward,
    });
    stack.applies("-k proxy.yaml --lock=false", "slow unchanged 1");
    assert!(!proxy.seen().iter().any(|request| request.is_for_lock()));
    stack.applies("-k proxy.yaml", "slow unchanged 1").prints("this run holds no lock");
}

#[test]
fn the_lock_costs_four_requests_however_many_namespaces_there_are() {
    let stack = TestStack::new("lock-cost").with_workloads();
    let releases =
        [1, 2, 3, 4, 5, 6].map(|it| format!("name: app, chart: ./settings, namespace: lock-cost-{it}"));
    stack.releases(&releases.each_ref().map(String::as_str)).run("apply").succeeds();
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    stack.run("apply -k proxy.yaml").succeeds();
    let seen = proxy.seen();
    let apart_from_renewals =
        seen.iter().filter(|request| request.is_for_lock() && request.method != "PATCH");
    let methods: Vec<&str> = apart_from_renewals.map(|request| request.method.as_str()).collect();
    assert_eq!(methods, ["GET", "POST", "GET", "DELETE"]);
}

#[test]
fn a_signal_releases_the_lock_and_a_second_does_not_wait_for_hooks() {
    let stack = gated(TestStack::new("lock-signals"), &[]);
    let running = hold(&stack, "");
    running.signal(Signal::TERM);
    assert_eq!((running.finish().code, leases(&stack).len()), (Some(130), 0));

    let mut running = hold(stack.edit("stack.yaml", "name: gate,", "name: gate, when: always,"), "");
    running.signal(Signal::INT);
    running.wait_for("run-interrupted");
    running.signal(Signal::INT);
    assert_eq!(running.finish().code, Some(130));
}

#[test]
fn a_restart_of_the_api_server_that_outlasts_the_lock_loses_nothing() {
    let mut cluster = TestCluster::start();
    let stack = TestStack::offline("restart").with_workloads();
    let migrate = job("migrate", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded");
    let migrate = delayed(&migrate, "2s");
    stack
        .chart("app", &[&migrate, SETTINGS])
        .file("all.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: all}}");
    stack.nodes(&[
        "name: app, chart: ./app",
        "name: web, chart: ./workload, set: {delay: 2s}",
        "name: all, path: all.yaml, needs: [app, web]",
    ]);
    let apply = format!("apply -o json --lock-ttl 2s -k {}", cluster.kubeconfig().display());
    let mut running = stack.start(&mut stack.command(&apply));
    running.wait_for("node-waiting");
    Arc::get_mut(&mut cluster).unwrap().restart_api_server(Duration::from_secs(3));

    let run = running.finish().succeeds();
    assert_eq!(run.outcomes(), "all installed 1, app installed 1, web installed 1");
    assert_eq!(run.changes().iter().filter(|change| *change == "created Job migrate").count(), 1);
    assert_eq!(stack.run(&apply).succeeds().outcomes(), "all unchanged 1, app unchanged 1, web unchanged 1");
}

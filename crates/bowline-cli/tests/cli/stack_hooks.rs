//! The stack's own hooks.

use std::path::Path;

use rustix::process::Signal;

use crate::support::{Proxy, Run, TestStack, Verdict, eventually};

fn script(name: &str, keys: &str, line: &str) -> String {
    format!("{{name: {name}, type: script, script: {{command: [sh, -c, '{line}']}}, {keys}}}")
}

/// A hook that prints its own name.
fn echo(name: &str, keys: &str) -> String {
    script(name, keys, &format!("echo {name}"))
}

fn with_hooks(stack: &TestStack, before: &[String], after: &[String], release: &str) {
    let (before, after) = (before.join(", "), after.join(", "));
    stack.stack(&format!(
        "hooks: {{preApply: [{before}], postApply: [{after}]}}\nreleases: [{{name: app, {release}}}]"
    ));
}

fn output(run: &Run) -> Vec<String> {
    run.events_of("hook-output").iter().map(|event| event["line"].as_str().unwrap().to_owned()).collect()
}

fn await_end_of_child(stack: &TestStack) {
    let status = Path::new("/proc").join(stack.read("child").trim()).join("stat");
    eventually("the hook's child has ended", || {
        std::fs::read_to_string(&status).map_or(true, |stat| stat.contains(") Z"))
    });
}

const LINGER: &str = "sleep 600 & echo $! >child; echo lingering; wait";

#[test]
fn each_type_of_hook_runs_in_its_turn_with_its_variables() {
    let stack = TestStack::new("hook-types").with_workloads();
    let server = Proxy::start(&stack, |_| Verdict::Answer(200, String::new()));
    stack.script("../bin/kubectl", r#"echo kubectl "$@""#);
    let before = [
        script("once", "runOnce: true", "echo $BOWLINE_STACK_COMMAND $TORQUE_STACK_RUN_ID"),
        script("each", "", "echo $BOWLINE_RELEASE_ID $TORQUE_RELEASE_NAME"),
        "{type: kubectl, context: other, kubectl: {args: [get, pods]}}".to_owned(),
    ];
    let after = [
        format!("{{type: http, http: {{url: '{}/done', body: ok, headers: {{X-Team: shop}}}}}}", server.url),
        echo("never", "when: failure"),
        script("flaky", "retry: 2", "test -e tried || { touch tried; exit 1; }; echo second"),
        echo("last", "runOnce: true"),
    ];
    with_hooks(&stack, &before, &after, "chart: ./settings");
    let run = stack.run_json("apply --run-id r1").succeeds();
    let kubectl = "kubectl --context=other --namespace=hook-types get pods";
    assert_eq!(output(&run), ["apply r1", "default/hook-types/app app", kubectl, "second", "last"]);
    let [request] = &server.seen()[..] else { panic!("{run}") };
    assert_eq!([&request.method, &request.path, &request.body], ["POST", "/done", "ok"]);
    assert!(request.headers.contains(&("x-team".into(), "shop".into())));
}

#[test]
fn a_timeout_kills_the_group_and_the_failure_hooks_still_run() {
    let stack = TestStack::new("hook-timeout").with_workloads();
    let flood = script("flood", "", "i=0; while test $i -lt 5000; do echo $i; i=$((i+1)); done");
    let after =
        [echo("never", ""), echo("failed", "when: failure"), echo("end", "when: always, runOnce: true")];
    with_hooks(&stack, &[flood, script("slow", "timeout: 2s", LINGER)], &after, "chart: ./settings");
    let run = stack.run_json("apply").fails_with(&["it did not finish within 2s"]);
    assert_eq!(
        output(&run)[1000..],
        ["(output after 1000 lines is not shown)", "lingering", "failed", "end"]
    );
    await_end_of_child(&stack);
    assert_eq!(stack.revisions("app"), "");
}

#[test]
fn an_interrupt_stops_a_success_hook_and_a_second_one_stops_the_rest() {
    let stack = TestStack::new("hook-interrupt").with_workloads();
    let after = [
        script("smoke", "", LINGER),
        echo("cleanup", "when: failure"),
        echo("end", "when: always, runOnce: true"),
    ];
    with_hooks(&stack, &[], &after, "chart: ./settings");
    let mut running = stack.start(&mut stack.command("apply -o json"));
    running.wait_for("\"lingering");
    running.signal(Signal::INT);
    let run = running.finish();
    assert_eq!((run.code, output(&run).join(" ").as_str()), (Some(130), "lingering cleanup end"));
    await_end_of_child(&stack);

    with_hooks(&stack, &[], &[script("cleanup", "when: always", LINGER)], "chart: ./settings");
    let mut running = stack.start(&mut stack.command("apply -o json"));
    running.wait_for("\"lingering");
    running.signal(Signal::INT);
    running.wait_for("run-interrupted");
    running.signal(Signal::INT);
    assert_eq!(running.finish().code, Some(130));
    await_end_of_child(&stack);
}

#[test]
fn a_sandbox_run_skips_them() {
    let stack = TestStack::offline("hook-sandbox").with_workloads();
    with_hooks(&stack, &[script("real", "", "touch ran")], &[], "chart: ./settings");
    stack.run("apply --sandbox").succeeds().prints("Skipped 1 hook of the stack; --sandbox-hooks runs them.");
    assert!(!stack.path("ran").exists());
}

//! Rollouts that cannot succeed, and `verify`.

use serde_json::Value;

use crate::support::{Proxy, Run, TestStack, Verdict};

fn failure_of(run: &Run, name: &str) -> Value {
    let is_own = |event: &Value| event["node"].as_str().unwrap().ends_with(&format!("/{name}"));
    let event = run.events_of("node-failed").into_iter().find(is_own);
    event.unwrap_or_else(|| panic!("{name} did not fail:\n{run}"))["error"].clone()
}

#[track_caller]
fn assert_fails_early(run: &Run, name: &str, texts: &[&str]) {
    let error = failure_of(run, name);
    assert_eq!(error["class"], "OTHER", "{error}");
    assert!(texts.iter().all(|text| error.to_string().contains(text)), "{error}");
}

#[test]
fn an_image_that_cannot_be_pulled_blocks_its_dependent_and_nothing_else() {
    let stack = TestStack::new("no-image").with_workloads();
    stack.releases(&[
        "name: api, chart: ./workload, set: {image: registry.invalid/api}, apply: {timeout: 5m, failureGrace: 1s}",
        "name: web, chart: ./settings, needs: [api]",
        "name: other, chart: ./workload",
    ]);
    stack.run("apply --continue-on-error").fails_with(&[
        "Deployment no-image/api cannot become ready",
        "cause: pod api-",
        "ImagePullBackOff",
        "note: event of api-",
        "1 installed, 1 failed, 1 blocked\nBlocked: web",
    ]);
    assert_eq!(["api", "web", "other"].map(|name| stack.revisions(name)), ["", "", "1 deployed"]);
}

#[test]
fn a_quota_ends_each_kind_of_workload_early() {
    let stack = TestStack::new("quota").with_workloads();
    stack.put("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}");
    crate::support::eventually("the quota counts", || {
        stack.get("ResourceQuota", "none")["status"]["used"].is_object()
    });
    stack.releases(&[
        "name: web, chart: ./workload, apply: {failureGrace: 1s}",
        "name: db, chart: ./workload, set: {kind: StatefulSet}, apply: {failureGrace: 1s}",
        "name: job, chart: ./workload, set: {kind: Job}, apply: {failureGrace: 1s}",
        "name: after, chart: ./settings, needs: [job]",
    ]);
    let run = stack.run_json("apply --continue-on-error").fails_with(&[]);
    for name in ["web", "db", "job"] {
        assert_fails_early(&run, name, &["cannot create pods", "exceeded quota"]);
    }
}

#[test]
fn crash_loops_and_unschedulable_pods_get_the_longer_grace_and_reports_quote_the_log() {
    let stack = TestStack::new("crashing").with_workloads();
    let graces = "apply: {failureGrace: 1ms, crashLoopGrace: 3s}";
    stack.releases(&[
        &format!("name: crash, chart: ./workload, set: {{fail: crash-loop}}, {graces}"),
        &format!("name: nowhere, chart: ./workload, set: {{fail: unschedulable}}, {graces}"),
        "name: job, chart: ./workload, set: {kind: Job, fail: exit}",
        "name: after, chart: ./settings, needs: [job]",
    ]);
    let proxy = Proxy::start(&stack, |request| match request.path.contains("/log?") {
        true => Verdict::Answer(200, "cannot reach the database\n".to_owned()),
        false => Verdict::Forward,
    });
    let run = stack.run_json("apply -k proxy.yaml --continue-on-error").fails_with(&[]);
    let log = "log of main: cannot reach the database";
    assert_fails_early(&run, "crash", &["CrashLoopBackOff", "crashLoopGrace", log, "removed again"]);
    assert_fails_early(&run, "nowhere", &["Unschedulable", "crashLoopGrace", "FailedScheduling"]);
    assert_fails_early(&run, "job", &["BackoffLimitExceeded", "exited with code 1", log]);

    let time = |kind: &str| -> jiff::Timestamp {
        let is_wanted =
            |event: &Value| event["node"] == "default/crashing/crash" && event["stalled"] != false;
        serde_json::from_value(run.events_of(kind).into_iter().find(is_wanted).unwrap()["ts"].clone())
            .unwrap()
    };
    assert!(time("node-failed").duration_since(time("node-waiting")).as_secs_f64() > 2.0);
    let seen = proxy.seen();
    let position = |method: &str, part: &str| {
        seen.iter().position(|request| request.method == method && request.path.contains(part)).unwrap()
    };
    assert!(position("GET", "/pods/crash-") < position("DELETE", "/deployments/crash"));
}

#[test]
fn the_broken_pods_of_an_old_revision_do_not_fail_its_repair() {
    let stack = TestStack::new("old-pods").with_workloads();
    let release = |set: &str| {
        format!("name: api, chart: ./workload, set: {{{set}}}, apply: {{atomic: false, failureGrace: 1s}}")
    };
    stack.releases(&[&release("image: registry.invalid/api")]).run("apply").fails_with(&["ImagePullBackOff"]);
    stack.releases(&[&release("delay: 5s")]).run("apply").succeeds();
}

#[test]
fn verify_checks_readiness_conditions_and_events() {
    let stack = TestStack::new("verified").with_workloads();
    let broken = "chart: ./workload, set: {image: registry.invalid/a}, apply: {wait: false, atomic: false}";
    let condition =
        |name| format!("enabled: true, requireConditions: [{{group: apps, kind: Deployment, type: {name}}}]");
    stack.releases(&[
        &format!("name: good, chart: ./workload, verify: {{{}}}", condition("Available")),
        &format!("name: lacking, chart: ./workload, verify: {{timeout: 1s, {}}}", condition("Blessed")),
        &format!("name: unready, {broken}, verify: {{enabled: true, timeout: 1s}}"),
        &format!("name: tolerated, {broken}, verify: {{enabled: true, timeout: 1s, warnOnly: true}}"),
    ]);
    let run = stack.run_json("apply --continue-on-error").fails_with(&[]);
    assert_eq!(run.outcomes(), "good installed 1, lacking failed, tolerated installed 1, unready failed");
    assert!(failure_of(&run, "lacking").to_string().contains("it has no condition Blessed"));
    assert_eq!(failure_of(&run, "unready")["class"], "TIMEOUT");
    assert_eq!(run.events_of("warning")[0]["warning"]["message"], "verify failed");
    assert_eq!(stack.revisions("unready"), "1 deployed");

    let uid = &stack.get("Deployment", "good")["metadata"]["uid"];
    stack.put(&format!(
        "{{apiVersion: v1, kind: Event, metadata: {{name: trouble}}, type: Warning, reason: Wobbly, message: hm,
           involvedObject: {{kind: Deployment, namespace: verified, name: good, uid: {uid}}}}}"
    ));
    stack.run("apply --release good").fails_with(&["1 Warning event", "Deployment good: Wobbly"]);
    stack.releases(&["name: good, chart: ./workload, verify: {enabled: true, denyReasons: [BackOff]}"]);
    stack.run("apply").succeeds();
}

//! Runs against an API server that misbehaves or refuses.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::support::{Proxy, TestStack, Verdict, eventually};

#[test]
fn fifty_releases_reach_revision_1_though_a_tenth_of_the_requests_fail() {
    let stack = TestStack::new("flaky").with_workloads();
    let release = |number: usize| {
        let needs = number.checked_sub(20).map(|need| format!("r{need}")).unwrap_or_default();
        format!("name: r{number}, chart: ./workload, needs: [{needs}]")
    };
    let releases: Vec<String> = (0..50).map(release).collect();
    stack.releases(&releases.iter().map(String::as_str).collect::<Vec<_>>());
    let count = AtomicU64::new(0);
    let proxy = Proxy::start(&stack, move |request| {
        let mut dice = DefaultHasher::new();
        count.fetch_add(1, Ordering::Relaxed).hash(&mut dice);
        match dice.finish() % 40 {
            0 => Verdict::status(429, "TooManyRequests", "slow down"),
            1 => Verdict::status(500, "InternalError", "etcd is busy"),
            2 => Verdict::ResetBefore,
            3 => Verdict::ResetAfter,
            _ if request.path.contains("watch=true") => Verdict::Cut(dice.finish() % 60_000),
            _ => Verdict::Forward,
        }
    });

    let run = stack.run_json("apply --kubeconfig proxy.yaml").succeeds();
    assert!(!run.events_of("request-retried").is_empty());
    assert!(proxy.seen().iter().filter(|request| request.path.contains("watch=true")).count() > 2);
    let records = stack.list("Secret");
    assert_eq!(records.len(), 50);
    for labels in records.iter().map(|record| &record["metadata"]["labels"]) {
        assert!(labels["status"] == "deployed" && labels["version"] == "1", "{labels}");
    }

    stack.run("delete --yes --kubeconfig proxy.yaml").succeeds();
    assert_eq!((stack.list("Secret").len(), stack.list("Deployment").len()), (0, 0));
}

#[test]
fn a_webhook_that_is_not_up_yet_is_retried_and_a_policy_denial_is_not() {
    let stack = TestStack::new("admission").with_workloads();
    stack.releases(&["name: early, chart: ./settings", "name: denied, chart: ./settings, set: {value: bad}"]);
    stack.put(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: admission},
          spec: {matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]},
          validations: [{expression: \"!('value' in object.data) || object.data.value != 'bad'\", message: 'no: 429 500 timeout'}]}}",
    );
    stack.put(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: admission},
          spec: {policyName: admission, validationActions: [Deny],
          matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: admission}}}}}",
    );
    eventually("the policy is in force", || {
        stack.run("delete --release denied").succeeds();
        stack.run("apply --release denied").code == Some(1)
    });
    let refusals = AtomicU64::new(0);
    let proxy = Proxy::start(&stack, move |request| {
        let is_write = request.method == "PATCH" && request.path.contains("configmaps/early");
        if is_write && refusals.fetch_add(1, Ordering::Relaxed) < 3 {
            return Verdict::status(500, "InternalError", "failed calling webhook: connection refused");
        }
        Verdict::Forward
    });

    let run = stack.run_json("apply --kubeconfig proxy.yaml --retry 3 --continue-on-error");
    let run = run.fails_with(&["no: 429 500 timeout"]);
    assert_eq!(run.outcomes(), "denied failed, early installed 1");
    assert_eq!((run.events_of("request-retried").len(), run.events_of("node-failed").len()), (3, 1));
    let seen = proxy.seen();
    let denied = seen.iter().filter(|request| request.method == "PATCH" && request.path.contains("/denied"));
    assert_eq!(denied.count(), 1);
}

#[test]
fn a_node_is_tried_again_once_its_requests_have_run_out_of_time() {
    let stack = TestStack::new("attempts").with_workloads();
    stack.releases(&["name: app, chart: ./settings, apply: {timeout: 1s}"]);
    let mended = stack.path("mended");
    Proxy::start(&stack, move |request| match request.method.as_str() {
        "PATCH" if !mended.exists() => Verdict::status(503, "ServiceUnavailable", "down"),
        _ => Verdict::Forward,
    });
    let mut running = stack.start(&mut stack.command("apply -k proxy.yaml --retry 5 -o json"));
    running.wait_for("node-failed");
    stack.file("mended", "");
    let run = running.finish().succeeds();
    assert_eq!(run.outcomes(), "app installed 1");
    assert_eq!(run.events_of("node-failed")[0]["error"]["class"], "UNAVAILABLE");
}

#[test]
fn requests_keep_to_the_rate_limit() {
    let stack = TestStack::new("throttled").with_workloads();
    stack.releases(&["name: a, chart: ./settings", "name: b, chart: ./settings"]);
    let (proxy, started) = (Proxy::start(&stack, |_| Verdict::Forward), Instant::now());
    stack.run("apply -k proxy.yaml --kube-qps 4 --kube-burst 1").succeeds();
    let limited = proxy.seen().iter().filter(|request| !request.is_for_lock()).count();
    assert!(started.elapsed() >= Duration::from_millis(250) * (limited as u32 - 1));
}

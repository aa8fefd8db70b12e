//! A chart's hooks, when its release is deleted.

use serde_json::json;

use crate::support::documents::{CLAIM, config_map, job};
use crate::support::kinds::DATABASE;
use crate::support::{TestStack, eventually};

fn mounting(job: &str, claim: &str) -> String {
    job.replace(
        "restartPolicy: Never,",
        &format!(
            "restartPolicy: Never, volumes: [{{name: d, persistentVolumeClaim: {{claimName: {claim}}} }}],"
        ),
    )
}

#[test]
fn a_release_whose_hook_fails_is_deleted_without_hooks() {
    let stack = TestStack::new("no-hooks");
    let hooks = [job("before", "helm.sh/hook: pre-delete"), job("after", "helm.sh/hook: post-delete")];
    stack.chart("app", &[&config_map("settings", ""), &hooks[0], &hooks[1]]);
    stack.app("set: {failJob: exit}").run("apply").succeeds();
    stack.run("delete --yes").fails_with(&["the pre-delete hook Job/before failed", "delete --no-hooks"]);

    stack.run("delete --dry-run").succeeds().prints("pre-delete");
    assert!(!stack.run("delete --dry-run --no-hooks").succeeds().stdout.contains("pre-delete"));
    let run = stack.run_json("delete --yes --no-hooks").succeeds();
    assert!(run.events_of("hook-started").is_empty(), "{run}");
    assert_eq!([stack.revisions("app"), stack.names("ConfigMap")], ["", ""]);
}

#[test]
fn finished_hook_pods_hold_no_claim() {
    let stack = TestStack::new("hook-claim");
    let hooks = [("seed", "data"), ("check", "data-db-0")]
        .map(|(name, claim)| mounting(&job(name, "helm.sh/hook: post-install"), claim));
    let unrelated = job("other", "helm.sh/hook: post-install");
    stack.chart("app", &[CLAIM, DATABASE, &hooks[0], &hooks[1], &unrelated]).app("").run("apply").succeeds();
    stack.put(&config_map("holds-the-namespace", ""));
    stack.run("delete --allow-destroy").succeeds();
    assert_eq!((stack.revisions("app"), stack.list("PersistentVolumeClaim")), (String::new(), Vec::new()));
    assert!(stack.names("Pod").contains("other-"));
}

#[test]
fn a_finished_pod_that_is_no_hook_is_left_holding_its_claim() {
    let stack = TestStack::new("held-claim");
    stack.chart("app", &[CLAIM]).app("delete: {timeout: 1s}").run("apply").succeeds();
    stack.put(&mounting("{apiVersion: v1, kind: Pod, metadata: {name: backup}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}", "data"));
    eventually("the pod has ended", || stack.get("Pod", "backup")["status"]["phase"] == "Succeeded");
    stack.run("delete --yes").fails_with(&["kubernetes.io/pvc-protection"]);
    assert!(stack.has("Pod", "backup"));
}

#[test]
fn post_delete_hooks_run_though_a_finalizer_waits() {
    let stack = TestStack::new("finalized");
    let held = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}";
    stack.chart("app", &[held, &config_map("cleanup", "helm.sh/hook: post-delete")]);
    stack.app("delete: {timeout: 1s}").run("apply").succeeds();
    stack.run("delete --yes").fails_with(&["held is still there", "example.com/hold"]);
    assert_eq!(stack.revisions("app"), "1 uninstalling");
    stack.delete("ConfigMap", "cleanup");

    // The test does what the hook would.
    let running = stack.start(&mut stack.app("apply: {failureGrace: 1ms}").command("delete --yes"));
    eventually("the hook has run", || stack.has("ConfigMap", "cleanup"));
    stack.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
    running.finish().succeeds();
    assert_eq!(stack.revisions("app"), "");
}

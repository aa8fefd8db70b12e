//! How a release is left alone, repaired, rolled back and picked up after a failure.

use rustix::process::Signal;
use serde_json::json;

use crate::support::documents::{CLAIM, PASSWORD, SETTINGS, WEB, config_map, job};
use crate::support::{Helm, TestStack, eventually};

#[test]
fn a_deleted_password_comes_back_as_it_was() {
    let stack = TestStack::new("repair");
    let token =
        "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: x{{ randAlpha 9 }} }}";
    stack
        .chart("app", &[SETTINGS, token])
        .file("app/templates/password.yaml", PASSWORD)
        .app("")
        .applies("", "app installed 1");
    for revision in [1, 2] {
        stack.is_left_alone();
        let secrets = || ["password", "token"].map(|name| stack.get("Secret", name)["data"].clone());
        let before = secrets();
        ["password", "token"].iter().for_each(|name| stack.delete("Secret", name));
        stack.applies("", &format!("app repaired {revision}"));
        assert_eq!(secrets(), before);
        stack.is_left_alone();
        stack.applies("--reapply", &format!("app upgraded {}", revision + 1));
    }
}

#[test]
fn history_is_limited_listed_and_rolled_back_to() {
    let stack = TestStack::new("history");
    stack.chart("app", &[SETTINGS]);
    for colour in ["red", "green", "blue", "grey"] {
        stack.app(&format!("set: {{colour: {colour}}}, apply: {{historyMax: 3}}")).run("apply").succeeds();
    }
    stack.run("rollback app 1").fails_with(&["there is no revision 1", "2, 3, 4"]);
    assert_eq!(stack.run_json("rollback app").succeeds().outcomes(), "app rolled-back 5");
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "blue");
    assert_eq!(stack.revisions("app"), "3 superseded, 4 superseded, 5 deployed");
    assert_eq!(stack.run_json("history app").succeeds().json()[2]["description"], "Rollback to 3");
    stack.applies("", "app upgraded 6");
}

#[test]
fn a_failure_blocks_its_dependents_and_the_next_good_revision_clears_up() {
    let stack = TestStack::new("failure");
    let releases = |keys: &str| {
        let app = format!("name: app, chart: ./app, {keys}");
        stack.releases(&[&app, "name: after, chart: ./empty, needs: [app]", "name: beside, chart: ./empty"])
    };
    stack.chart("empty", &[]).chart("app", &[WEB]);
    releases("").run("apply").succeeds();
    stack.chart("app", &[WEB, SETTINGS]);
    let run = releases("set: {delay: 1h}, apply: {atomic: false, timeout: 2s}")
        .run_json("apply --continue-on-error");
    assert_eq!(
        run.fails_with(&["Deployment", "left in place"]).outcomes(),
        "after blocked, app failed, beside unchanged 1"
    );
    assert!(stack.has("ConfigMap", "settings"));

    stack.chart("app", &[WEB]);
    releases("set: {delay: 2h}, apply: {atomic: false, wait: false}").run("apply").succeeds();
    assert_eq!(stack.revisions("app"), "1 superseded, 2 failed, 3 deployed");
    assert!(!stack.has("ConfigMap", "settings"));
}

#[test]
fn an_unused_claim_and_an_expired_job_hold_nothing_up() {
    let stack = TestStack::new("expired");
    let claim = CLAIM.replace("spec: {", "spec: {storageClassName: on-demand, ");
    let job = job("once", "").replace("backoffLimit", "ttlSecondsAfterFinished: 0\n  backoffLimit");
    stack.chart("app", &[&claim, &job]).chart("empty", &[]);
    let releases = |keys| {
        stack
            .releases(&[&format!("name: app, chart: ./app, {keys}"), "name: b, chart: ./empty, needs: [app]"])
    };
    releases("set: {failJob: exit}").run("apply").fails_with(&["Job", "once"]);
    releases("").applies("", "app installed 1, b installed 1");
    eventually("the Job has expired", || !stack.has("Job", "once") && stack.list("Pod").is_empty());
    stack.is_left_alone();
}

#[test]
fn hooks_run_by_weight_and_go_by_policy() {
    let stack = TestStack::new("hooks");
    let hooks = [
        config_map("a", "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '10'"),
        job(
            "b",
            "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '9', helm.sh/hook-delete-policy: 'hook-succeeded,hook-failed'",
        ),
        config_map("c", "helm.sh/hook: 'post-install,post-rollback'"),
        config_map("d", "helm.sh/hook: pre-delete"),
        config_map("e", "helm.sh/hook: test"),
    ];
    let run = stack.chart("app", &[SETTINGS, &hooks.join("\n---\n")]).app("").applies("", "app installed 1");
    assert_eq!(
        run.changes()[1..],
        [
            "created Job b",
            "created ConfigMap a",
            "deleted Job b",
            "created ConfigMap settings",
            "created ConfigMap c"
        ]
    );
    assert!(stack.applies("", "app unchanged 1").events_of("hook-started").is_empty());

    let run = stack
        .app("set: {failJob: exit, colour: blue}")
        .run_json("apply")
        .fails_with(&["the pre-upgrade hook Job/b failed"]);
    assert_eq!(
        run.changes(),
        ["created Job b", "deleted Job b", "deleted ConfigMap c", "created ConfigMap c"]
    );
    assert_eq!(
        stack.run_json("delete").succeeds().changes(),
        ["created ConfigMap d", "deleted ConfigMap settings"]
    );
}

#[test]
fn an_interrupt_closes_the_record_and_the_next_run_closes_that_of_a_kill() {
    let stack = TestStack::new("signals");
    stack.chart("app", &[WEB]).app("set: {delay: 1h}");
    let stopped_by = |signal| {
        let mut running = stack.start(&mut stack.command("apply -o json --lock-ttl 1s"));
        running.wait_for(r#""phase":"wait""#);
        running.signal(signal);
        running.finish().code
    };
    assert_eq!((stopped_by(Signal::INT), stack.revisions("app")), (Some(130), "1 failed".to_owned()));
    assert_eq!(
        (stopped_by(Signal::KILL), stack.revisions("app")),
        (None, "1 failed, 2 pending-install".to_owned())
    );
    stack.app("").applies("", "app installed 3").prints("revision 2 was left pending-install");
    stack.helm(Helm::V4, "upgrade app ./app").succeeds();
}

#[test]
fn a_pending_record_that_nobody_has_touched_for_long_is_taken_over() {
    let stack = TestStack::new("abandoned");
    stack.chart("app", &[SETTINGS]).app("");
    stack.put(&format!(
        "{{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {{release: {}}}, metadata: {{
            name: sh.helm.release.v1.app.v1,
            labels: {{owner: helm, name: app, status: pending-install, version: '1', createdAt: '1000'}}}}}}",
        // {"name":"app","version":1,"info":{"status":"pending-install"}}
        "eyJuYW1lIjoiYXBwIiwidmVyc2lvbiI6MSwiaW5mbyI6eyJzdGF0dXMiOiJwZW5kaW5nLWluc3RhbGwifX0="
    ));
    stack.applies("", "app installed 2");
    assert_eq!(stack.revisions("app"), "1 failed, 2 deployed");
}

#[test]
fn the_replicas_that_an_autoscaler_chose_are_neither_drift_nor_undone() {
    let stack = TestStack::new("autoscaled");
    let autoscaler = "
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}";
    let web = WEB.replacen("spec:", "spec:\n  replicas: 1", 1);
    stack.chart("app", &[&web, autoscaler]).app("").applies("", "app installed 1");
    stack.patch("Deployment", "web", json!({"spec": {"replicas": 3}}));
    stack.applies("", "app unchanged 1");
    stack.app("set: {delay: 1ms}").applies("", "app upgraded 2");
    assert_eq!(stack.get("Deployment", "web")["spec"]["replicas"], 3);
}

#[test]
fn a_post_renderer_counts_as_an_input() {
    let stack = TestStack::new("post-render");
    stack.chart("app", &[SETTINGS]).app("apply: {postRenderer: {command: [./paint]}}");
    stack.script("paint", "sed s/red/green/").applies("", "app installed 1");
    stack.is_left_alone();
    stack.script("paint", "sed s/red/blue/").applies("", "app upgraded 2");
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"colour": "blue"}));
    stack
        .script("paint", "echo out of paint >&2; exit 3")
        .run("apply")
        .fails_with(&["post-renderer", "out of paint"]);
}

//! What a wait must not take for a failure, and what it must not take for success.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::definitions::{crd, deployment, settings, stateful_set};
use crate::support::kinds::for_each_kind;
use crate::support::{Admission, Proxy, Run, Running, TestCluster, TestStack, Verdict, Webhook, eventually};

/// The sandbox leaves such a pod alone, so that a test can play its kubelet.
const GATED: &str = "schedulingGates: [{name: example.com/test}],";
const ON_DELETE: &str = "updateStrategy: {type: OnDelete},";
/// Long enough for a wait to inspect its pods, and to outlast a grace of a millisecond.
const TWO_INSPECTIONS: Duration = Duration::from_millis(3500);

fn app(stack: &TestStack, kind: &str, objects: &[&str], apply: &str) {
    stack.nodes(&[&format!("{}, apply: {{{apply}}}", stack.source(kind, "app", objects))]);
}

fn start_apply(stack: &TestStack) -> Running {
    stack.start(&mut stack.command("apply --output json"))
}

fn warnings(run: &Run) -> String {
    run.events_of("warning").iter().map(Value::to_string).collect()
}

fn report_running(stack: &TestStack, pod: &str, restarts: u32, ready: &str) {
    eventually("the pod exists", || stack.has("Pod", pod));
    let container = json!({
        "name": "main", "image": "app", "imageID": "", "ready": ready == "True", "restartCount": restarts,
        "state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}},
    });
    let conditions = json!([{"type": "Ready", "status": ready}]);
    let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]});
    stack.cluster().set_status("Pod", &stack.name, pod, status);
}

fn limit_pods(stack: &TestStack, most: u32) {
    stack.put(&format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: pods}}, spec: {{hard: {{pods: '{most}'}}}}}}"));
    eventually("the quota counts", || {
        stack.get("ResourceQuota", "pods")["status"]["hard"]["pods"] == json!(most.to_string())
    });
}

/// A CRD whose objects take any field. `subresources` is the inside of a flow mapping.
fn open_crd(group: &str, kind: &str, subresources: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, \
         spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1, \
         served: true, storage: true, subresources: {{{subresources}}}, \
         schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}} }} }}]}} }}"
    )
}

/// Defines a kind of the stack's own, and gives its name and the object `main`.
fn custom_resource(stack: &TestStack, subresources: &str) -> (String, String) {
    let (group, kind) = (format!("{}.test", stack.name), format!("X{}", stack.name.replace('-', "")));
    stack.put(&open_crd(&group, &kind, subresources));
    eventually("the kind is served", || stack.cluster().serves(&kind));
    let object = format!("{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: main}} }}");
    (kind, object)
}

#[test]
fn a_quota_that_only_slows_a_rollout_is_no_failure() {
    let stack = TestStack::new("slow-quota");
    limit_pods(&stack, 2);
    for (image, delay) in [("app:1", "0s"), ("app:2", "7s")] {
        let web = deployment("web", image, delay).replace(
            "replicas: 1",
            "replicas: 2, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1} }",
        );
        app(&stack, "chart", &[&web], "failureGrace: 4s");
        stack.run("apply").succeeds();
    }
    assert_eq!(stack.revisions("app"), "1 superseded, 2 deployed");
}

#[test]
fn a_quota_that_leaves_no_room_to_surge_fails_early() {
    let stack = TestStack::new("no-surge");
    limit_pods(&stack, 1);
    stack.only("files", "app", &[&deployment("web", "app:1", "0s")]).run("apply").succeeds();
    app(&stack, "files", &[&deployment("web", "app:2", "0s")], "failureGrace: 1ms, atomic: false");
    stack.run("apply").fails_with(&["cannot become ready", "exceeded quota"]);
}

#[test]
fn a_dropped_workload_gives_up_its_pods_quota_where_it_may_be_replaced() {
    for kind in ["files", "graph"] {
        let stack = TestStack::new(&format!("pod-quota-{kind}"));
        limit_pods(&stack, 1);
        stack.only(kind, "app", &[&deployment("old", "app", "0s")]).run("apply").succeeds();
        let new = deployment("new", "app", "0s");
        app(&stack, kind, &[&new], "failureGrace: 1ms");
        stack.run("apply").fails_with(&["exceeded quota", "{kind: Deployment, name: old}"]);
        app(&stack, kind, &[&new], "failureGrace: 1ms, replace: [{kind: Deployment, name: old}]");
        stack.run("apply").succeeds();
        assert_eq!(stack.names("Deployment"), "new");
    }
}

#[test]
fn a_pod_webhook_is_waited_for_while_it_is_away_but_not_when_it_denies() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "pod-webhook");
    let is_away = Arc::new(AtomicBool::new(true));
    let away = is_away.clone();
    Webhook::start(&stack, "/pods", &["CREATE"], move |request| {
        match &request["object"]["spec"]["containers"][0]["image"] {
            image if image == "banned" => Admission::Deny("policy says no"),
            _ if away.load(Ordering::SeqCst) => Admission::Away,
            _ => Admission::Allow,
        }
    });
    app(
        &stack,
        "chart",
        &[&deployment("web", "app", "0s"), &stateful_set("db", "db", "", "")],
        "failureGrace: 1ms",
    );
    let mut running = start_apply(&stack);
    running.wait_for("failed calling webhook");
    sleep(Duration::from_millis(1500));
    is_away.store(false, Ordering::SeqCst);
    running.finish().succeeds();

    app(&stack, "chart", &[&deployment("web", "banned", "0s")], "failureGrace: 1ms, atomic: false");
    stack.run("apply").fails_with(&["cannot become ready", "policy says no"]);
}

#[test]
fn a_container_that_runs_again_after_a_crash_is_given_its_time() {
    let stack = TestStack::new("slow-restart");
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{{GATED} containers: [{{name: main, image: app}}]}} }}"
    );
    app(&stack, "chart", &[&pod], "crashLoopGrace: 1ms");
    let mut running = start_apply(&stack);
    report_running(&stack, "web", 1, "False");
    sleep(TWO_INSPECTIONS);
    report_running(&stack, "web", 2, "False");
    running.wait_for("CrashLoopBackOff");
    sleep(Duration::from_millis(1500));
    report_running(&stack, "web", 2, "True");
    running.finish().succeeds();
}

#[test]
fn the_progress_of_one_workload_restarts_the_grace_of_another() {
    let stack = TestStack::new("progress");
    let objects = [deployment("stuck", "registry.invalid/app", "0s"), deployment("slow", "app", "4s")];
    app(&stack, "files", &[&objects[0], &objects[1]], "failureGrace: 9s, atomic: false");
    let run = stack.run_json("apply").fails_with(&["ImagePullBackOff"]);
    let time = |kind: &str| -> jiff::Timestamp {
        serde_json::from_value(run.events_of(kind)[0]["ts"].clone()).unwrap()
    };
    assert!(time("node-failed").duration_since(time("revision-started")).as_secs() >= 4 + 9, "{run}");
}

#[test]
fn a_deadline_that_passed_before_the_run_does_not_fail_the_fix() {
    for_each_kind("old-deadline", |stack, kind| {
        let web = deployment("web", "app", "0s")
            .replace("replicas: 1", "replicas: 1, progressDeadlineSeconds: 1")
            .replace("start-delay: '0s'", "fail: crash-loop");
        app(stack, kind, &[&settings("settings", "mode: bad"), &web], "wait: false, atomic: false");
        stack.run("apply").succeeds();
        eventually("the deadline has passed", || {
            // A pod that comes late is progress, and starts the deadline anew.
            let status = stack.get("Deployment", "web")["status"].take();
            status["updatedReplicas"] == 1 && status.to_string().contains("ProgressDeadlineExceeded")
        });

        app(stack, kind, &[&settings("settings", "mode: good"), &web], "");
        let mut running = start_apply(stack);
        running.wait_for("before this run, its rollout made no progress");
        stack.patch(
            "Pod",
            &stack.names("Pod"),
            json!({"metadata": {"annotations": {"sandbox.bowline.dev/fail": null}}}),
        );
        running.finish().succeeds();
        assert_eq!(stack.get("ConfigMap", "settings")["data"]["mode"], "good");
    });
}

#[test]
fn a_refusal_from_before_the_run_does_not_fail_the_fix() {
    let stack = TestStack::new("old-refusal");
    let web = deployment("web", "app", "0s")
        .replace("spec: {containers", "spec: {serviceAccountName: late, containers");
    app(&stack, "files", &[&web], "failureGrace: 1ms, atomic: false");
    stack.run("apply").fails_with(&["cannot create pods"]);
    app(
        &stack,
        "files",
        &[&web, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: late}}"],
        "failureGrace: 1ms",
    );
    stack.run("apply").succeeds();
}

#[test]
fn the_first_pods_of_an_on_delete_stateful_set_are_waited_for() {
    for_each_kind("on-delete", |stack, kind| {
        app(stack, kind, &[&stateful_set("db", "registry.invalid/db", ON_DELETE, "")], "failureGrace: 1ms");
        stack.run("apply").fails_with(&["ImagePullBackOff", "removed again"]);

        app(stack, kind, &[&stateful_set("vault", "vault:1", ON_DELETE, GATED)], "failureGrace: 1s");
        let running = start_apply(stack);
        report_running(stack, "vault-0", 0, "False");
        assert!(
            warnings(&running.finish().succeeds()).contains("pod vault-0 has run for 1s with no restart")
        );

        let sealed = stack.uid("Pod", "vault-0");
        app(stack, kind, &[&stateful_set("vault", "vault:2", ON_DELETE, GATED)], "");
        assert!(warnings(&stack.run_json("apply").succeeds()).contains("is of an earlier revision"));
        assert_eq!(stack.uid("Pod", "vault-0"), sealed);
    });
}

#[test]
fn a_needed_custom_resource_is_given_time_to_show_a_status() {
    for_each_kind("first-status", |stack, kind| {
        let (custom_kind, main) = custom_resource(stack, "status: {}");
        let needed = |objects: &[&str], grace: &str| {
            let db = format!("{}, apply: {{statusGrace: {grace}}}", stack.source(kind, "db", objects));
            stack.nodes(&[
                &db,
                &format!("{}, needs: [db]", stack.source("files", "user", &[&settings("user", "")])),
            ])
        };
        let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
        let mut running = start_apply(needed(&[&main], "10m"));
        running.wait_for("it has no status yet");
        stack.cluster().set_status(&custom_kind, &stack.name, "main", ready("False"));
        running.wait_for("it is not Ready");
        assert!(!stack.has("ConfigMap", "user"));
        stack.cluster().set_status(&custom_kind, &stack.name, "main", ready("True"));
        assert_eq!(warnings(&running.finish().succeeds()), "");

        let silent = main.replace("name: main", "name: silent");
        let run = needed(&[&main, &silent], "1s").run_json("apply").succeeds();
        assert!(warnings(&run).contains("it has no status after 1s"), "{run}");
        // It is no longer new, and nothing needs the next.
        assert_eq!(warnings(&stack.run_json("apply").succeeds()), "");
        let unneeded = stack.only(kind, "db", &[&main.replace("name: main", "name: unneeded")]);
        assert!(!warnings(&unneeded.run_json("apply").succeeds()).contains("no status"));
    });
}

#[test]
fn a_status_is_expected_of_a_crd_from_the_same_run_but_not_in_a_sandbox() {
    let stack = TestStack::new("own-status");
    let objects = [
        &open_crd("own-status.test", "Gauge", "status: {}"),
        "{apiVersion: own-status.test/v1, kind: Gauge, metadata: {name: a}}",
    ];
    let db = format!("{}, apply: {{statusGrace: 1ms}}", stack.source("chart", "db", &objects));
    stack.nodes(&[&db, &format!("{}, needs: [db]", stack.source("files", "user", &[&settings("user", "")]))]);
    assert!(warnings(&stack.run_json("apply").succeeds()).contains("it has no status"));
    assert_eq!(warnings(&stack.run_json("apply --sandbox").succeeds()), "");
}

#[test]
fn a_condition_may_lag_where_writing_it_raises_the_generation() {
    for_each_kind("plain-status", |stack, kind| {
        let (custom_kind, main) = custom_resource(stack, "");
        stack.only(kind, "app", &[&main]).run("apply").succeeds();
        let status =
            json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}});
        assert_eq!(stack.patch(&custom_kind, "main", status)["metadata"]["generation"], 2);
        stack.applies("", "app unchanged 1");
    });
}

#[test]
fn a_changed_crd_is_used_only_once_its_schema_is_served() {
    let stack = TestStack::new("new-schema");
    let define = |fields: &[&str]| {
        let newest = fields[fields.len() - 1];
        let object =
            format!("{{apiVersion: new-schema.test/v1, kind: Lever, metadata: {{name: a}}, {newest}: set}}");
        stack.chart("app", &[&object]).file("app/crds/lever.yaml", crd("new-schema", "Lever", fields)).app("")
    };
    let is_schema = |path: &str| path.starts_with("/openapi/v3/apis/new-schema.test");
    let asked = AtomicUsize::new(0);
    let proxy = Proxy::start(&stack, move |request| {
        match is_schema(&request.path) && asked.fetch_add(1, Ordering::SeqCst) < 2 {
            true => Verdict::Answer(200, "{}".to_owned()),
            false => Verdict::Forward,
        }
    });
    define(&["a"]).applies("-k proxy.yaml", "app installed 1");
    let earlier = proxy.seen().len();
    assert!(!proxy.seen().iter().any(|request| is_schema(&request.path)));

    let run = define(&["a", "b"]).applies("-k proxy.yaml", "app upgraded 2");
    assert!(!warnings(&run).contains("has not published"), "{run}");
    let seen = proxy.seen().split_off(earlier);
    let writes = |request: &&crate::support::Request| {
        request.method == "PATCH" && request.path.contains("/widgets/a") && !request.path.contains("dryRun")
    };
    assert!(
        seen.iter().take_while(|request| !writes(request)).filter(|request| is_schema(&request.path)).count()
            >= 3
    );

    // A client-side write would lose the field in silence.
    define(&["a", "b", "c"]).app("apply: {serverSide: false}").applies("", "app upgraded 3");
    assert_eq!(stack.get("Lever", "a")["c"], "set");
}

#[test]
fn verify_counts_only_the_events_since_the_deployed_revision() {
    for_each_kind("old-event", |stack, kind| {
        let verified = |data| {
            stack.nodes(&[&format!(
                "{}, verify: {{enabled: true}}",
                stack.source(kind, "app", &[&settings("note", data)])
            )])
        };
        verified("state: broken").run("apply").succeeds();
        let subject = json!({"kind": "ConfigMap", "namespace": stack.name, "name": "note", "uid": stack.uid("ConfigMap", "note")});
        stack.put(&format!("{{apiVersion: v1, kind: Event, metadata: {{name: trouble}}, type: Warning, reason: Broken, involvedObject: {subject}}}"));
        stack.run("apply").fails_with(&["1 Warning event"]);

        // An event's time is in whole seconds.
        sleep(Duration::from_secs(1));
        verified("state: mended").applies("", "app upgraded 2");
        stack.applies("", "app unchanged 2");
    });
}

//! A rollback restores all that it can.

use serde_json::{Value, json};

use crate::support::definitions::{deployment, settings, stateful_set};
use crate::support::documents::crd;
use crate::support::kinds::{BROKEN, KINDS, for_each_kind};
use crate::support::{Admission, TestCluster, TestStack, Webhook, eventually};

fn claim(size: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, \
         spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}} }} }} }}"
    )
}

fn web(image: &str) -> String {
    deployment("web", image, "0s")
}

fn image(stack: &TestStack) -> Value {
    stack.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

fn app<'s>(stack: &'s TestStack, kind: &str, objects: &[&str], apply: &str) -> &'s TestStack {
    stack.nodes(&[&format!("{}, apply: {{failureGrace: 1ms, {apply}}}", stack.source(kind, "app", objects))])
}

#[test]
fn each_way_back_keeps_a_grown_claim() {
    for_each_kind("grown", |stack, kind| {
        let kept = |size| format!("data stays at {size}, since a claim cannot shrink");
        let first = || app(stack, kind, &[&claim("1Gi"), &web("app:1")], "");
        first().run("apply").succeeds();
        app(stack, kind, &[&claim("2Gi"), &web("registry.invalid/app")], "")
            .run("apply")
            .fails_with(&[&kept("2Gi"), "rolled back to revision 1"]);
        assert_eq!(image(stack), "app:1");
        first().applies("", "app unchanged 3");

        for (size, way_back) in [("3Gi", "rollback app"), ("4Gi", "rollback --run-id 4Gi")] {
            app(stack, kind, &[&claim(size), &web("app:2")], "")
                .run(&format!("apply --run-id {size}"))
                .succeeds();
            stack.run(way_back).succeeds().prints(&kept(size));
            assert_eq!(image(stack), "app:1");
            assert_eq!(
                stack.get("PersistentVolumeClaim", "data")["spec"]["resources"]["requests"]["storage"],
                size
            );
        }
    });
}

#[test]
fn files_that_shrink_a_claim_are_refused_before_any_write() {
    let stack = TestStack::new("shrunk");
    app(&stack, "chart", &[&claim("2Gi")], "").run("apply").succeeds();
    app(&stack, "chart", &[&claim("1Gi")], "")
        .run("apply")
        .fails_with(&["requests.storage", "apply.replace"]);
    stack.put(
        "{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {containers: [{name: a, image: a}], \
         volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}}",
    );
    app(&stack, "chart", &[&claim("1Gi")], "replace: [{kind: PersistentVolumeClaim, name: data}]")
        .run("apply --allow-destroy")
        .fails_with(&["cannot be replaced while the pod user uses it"]);
    assert_eq!(stack.history("app"), "1 deployed");
}

#[test]
fn the_last_good_files_pass_while_a_crd_keeps_what_an_undone_revision_added() {
    for kind in ["chart", "files"] {
        let stack = TestStack::new(&format!("grown-crd-{kind}"));
        let deploy =
            |fields, image| app(&stack, kind, &[&crd(&stack.name, &["v1"], fields), &web(image)], "");
        deploy(&["a"], "app:1").run("apply").succeeds();
        deploy(&["a", "b"], "registry.invalid/app").run("apply").fails_with(&["rolled back to revision 1"]);
        deploy(&["a"], "app:1").applies("", "app unchanged 3");
    }
}

#[test]
fn each_way_back_goes_on_past_a_refusal_and_lists_it() {
    for_each_kind("refused", |stack, kind| {
        let listed = ["has restored all but 1 object", "settings cannot be updated"];
        let frozen = settings("settings", "colour: blue").replace(" data:", " immutable: true, data:");
        let is_back =
            || assert_eq!((image(stack), stack.names("ConfigMap")), (json!("app:1"), "settings".to_owned()));
        app(stack, kind, &[&settings("settings", "colour: red"), &web("app:1")], "").run("apply").succeeds();
        app(stack, kind, &[&frozen, &settings("added", ""), &web("registry.invalid/app")], "")
            .run("apply")
            .fails_with(&listed);
        is_back();
        assert_eq!(stack.history("app"), "1 deployed, 2 failed, 3 failed");

        for (id, way_back) in [("a", "rollback --run-id a"), ("b", "rollback app 1")] {
            app(stack, kind, &[&frozen, &settings("added", ""), &web("app:2")], "")
                .run(&format!("apply --run-id {id}"))
                .succeeds();
            stack.run(&format!("{way_back} --dry-run")).fails_with(&listed[1..]);
            stack
                .run(way_back)
                .fails_with(&listed)
                .prints(&format!("bowline rollback default/{}/app 1", stack.name));
            is_back();
        }
        stack.delete("ConfigMap", "settings");
        stack.run(&format!("rollback default/{}/app 1", stack.name)).succeeds();
        assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "red");
    });
}

#[test]
fn what_an_unrestored_workload_names_stays_and_a_refused_deletion_stops_no_other() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "denied-back");
    Webhook::start(&stack, "apps/deployments", &["UPDATE"], |request| {
        let image = &request["object"]["spec"]["template"]["spec"]["containers"][0]["image"];
        if image == "app:1" { Admission::Deny("too old") } else { Admission::Allow }
    });
    let is_held = |request: &Value| request["name"].as_str().unwrap().starts_with("held");
    Webhook::start(&stack, "/services", &["DELETE"], move |request| {
        if is_held(request) { Admission::Deny("in use") } else { Admission::Allow }
    });
    for kind in KINDS {
        let name = |what: &str| format!("{what}-{kind}");
        stack.only(kind, kind, &[&deployment(kind, "app:1", "0s")]).run("apply").succeeds();
        let reads = format!("envFrom: [{{configMapRef: {{name: {}}} }}], image:", name("read"));
        let held = BROKEN.replace("broken", &name("held")).replace("70000", "80");
        let newer = deployment(kind, "app:2", "0s").replace("image:", &reads);
        stack
            .only(kind, kind, &[&newer, &held, &settings(&name("read"), ""), &settings(&name("spare"), "")])
            .run("apply")
            .succeeds();

        stack.run(&format!("rollback {kind}")).fails_with(&[
            "all but 3 objects",
            "too old",
            "in use",
            "names it",
        ]);
        assert_eq!(
            [stack.has("ConfigMap", &name("read")), stack.has("ConfigMap", &name("spare"))],
            [true, false]
        );
    }
}

#[test]
fn a_secrets_key_that_another_manager_has_changed_is_kept() {
    for_each_kind("rotated", |stack, kind| {
        let secret = |user| {
            format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{user: {user}, password: first, token: ''}} }}"
            )
        };
        stack.only(kind, "app", &[&secret("ann")]).run("apply").succeeds();
        stack.only(kind, "app", &[&secret("bob")]).run("apply").succeeds();
        stack.put("{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {password: cm90YXRlZA==, token: eA==}}");
        let run = stack
            .run("rollback app")
            .succeeds()
            .prints("keeps its key `password`, which someone-else has changed");
        assert!(!run.to_string().contains("`token`"), "{run}");
        let kept = json!({"user": "YW5u", "password": "cm90YXRlZA==", "token": "eA=="});
        assert_eq!(stack.get("Secret", "login")["data"], kept);

        let refused =
            stack.only(kind, "app", &[&secret("ann")]).run_json("apply").fails_with(&["--force-conflicts"]);
        assert!(refused.events_of("node-started").is_empty(), "{refused}");
    });
}

#[test]
fn a_hotfix_is_rolled_back_with_the_flag_that_the_error_names() {
    let stack = TestStack::new("hotfix");
    for image in ["app:1", "app:2"] {
        stack.only("chart", "app", &[&web(image)]).run("apply").succeeds();
    }
    stack.put("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: main, image: hotfix}]}}}}");
    stack.run("rollback app").fails_with(&["--force-conflicts"]);
    stack.run("rollback app --force-conflicts").succeeds();
    assert_eq!(image(&stack), "app:1");
}

#[test]
fn the_unready_pod_of_an_abandoned_revision_is_replaced() {
    for_each_kind("stuck-pod", |stack, kind| {
        let db = |image, apply| app(stack, kind, &[&stateful_set("db", image, "", "")], apply);
        let runs = |image: &str| {
            let pod = || stack.cluster().get("Pod", &stack.name, "db-0");
            eventually(&format!("the pod has {image}"), || {
                pod().is_some_and(|pod| pod["spec"]["containers"][0]["image"] == image)
            });
        };
        db("registry.invalid/db:0", "atomic: false").run("apply").fails_with(&["ImagePullBackOff"]);
        let run = db("db:1", "").run_json("apply").succeeds();
        assert!(run.changes().contains(&"deleted Pod db-0".to_owned()), "{run}");

        db("registry.invalid/db:2", "").run("apply").fails_with(&["rolled back to revision 2"]);
        runs("db:1");

        db("registry.invalid/db:3", "atomic: false").run("apply").fails_with(&["ImagePullBackOff"]);
        db("db:4", "atomic: false, wait: false").run("apply").succeeds();
        runs("db:4");
    });
}

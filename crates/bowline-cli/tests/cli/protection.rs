//! Whose an object is, and what is never destroyed unasked.

use serde_json::json;

use crate::support::TestStack;
use crate::support::documents::{CLAIM, SETTINGS, WEB, config_map, crd, job};

const THEIRS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {theirs: kept}}";

#[test]
fn dropped_objects_are_pruned_unless_they_hold_data_or_ask_to_be_kept() {
    let stack = TestStack::new("prune");
    let kept = config_map("kept", "helm.sh/resource-policy: keep");
    let (namespace, crd) =
        ("{apiVersion: v1, kind: Namespace, metadata: {name: prune-more}}", crd("prune", &["v1"], &[]));
    stack.chart("app", &[SETTINGS, &kept, CLAIM, namespace, &crd]).app("").applies("", "app installed 1");
    stack.chart("app", &[CLAIM, namespace, &crd]).applies("", "app upgraded 2");
    assert!(!stack.has("ConfigMap", "settings") && stack.has("ConfigMap", "kept"));

    let protected = [
        ("PersistentVolumeClaim", "data"),
        ("Namespace", "prune-more"),
        ("CustomResourceDefinition", "widgets.prune.test"),
    ];
    for (index, (kind, _)) in protected.iter().enumerate() {
        let mut documents = vec![CLAIM, namespace, &crd];
        documents.remove(index);
        stack.chart("app", &documents).run("apply").fails_with(&[kind, "--allow-destroy"]);
    }
    stack.run("delete").fails_with(&["needs confirmation", "PersistentVolumeClaim", "Namespace", "--yes"]);
    assert!(protected.iter().all(|(kind, name)| stack.has(kind, name)));
    assert_eq!(stack.revisions("app"), "1 superseded, 2 deployed");

    stack.chart("app", &[SETTINGS]).applies("--allow-destroy", "app upgraded 3");
    assert!(!protected.iter().any(|(kind, name)| stack.has(kind, name)));
}

#[test]
fn a_claim_outlives_atomic_cleanup_and_rollback() {
    let stack = TestStack::new("claim");
    let failing = "set: {fail: image-pull}, apply: {failureGrace: 1s}";
    stack
        .chart("app", &[CLAIM, WEB])
        .app(failing)
        .run("apply")
        .fails_with(&["Deployment", "was removed again"]);
    assert!(!stack.has("Deployment", "web") && stack.revisions("app").is_empty());
    let uid = stack.get("PersistentVolumeClaim", "data")["metadata"]["uid"].clone();

    stack.chart("app", &[WEB]).app("").applies("", "app installed 1");
    stack.chart("app", &[CLAIM, WEB]).app(failing).run("apply").fails_with(&["rolled back to revision 1"]);
    assert_eq!(stack.revisions("app"), "1 superseded, 2 failed, 3 deployed");
    stack.app("").applies("", "app upgraded 4");
    stack.run("rollback app").fails_with(&["PersistentVolumeClaim", "--allow-destroy"]);
    assert_eq!(stack.get("PersistentVolumeClaim", "data")["metadata"]["uid"], uid);
    stack.run("rollback app --allow-destroy").succeeds();
    assert!(!stack.has("PersistentVolumeClaim", "data"));
}

#[test]
fn an_existing_object_is_adopted_only_on_request_and_is_then_protected() {
    let stack = TestStack::new("adopt");
    stack.put(THEIRS);
    stack.chart("app", &[SETTINGS]).app("").run("apply").fails_with(&["ConfigMap", "takeOwnership"]);
    assert_eq!(stack.revisions("app"), "");
    assert_eq!(
        stack.app("apply: {takeOwnership: true}").applies("", "app installed 1").changes(),
        ["adopted ConfigMap settings"]
    );
    stack.app("set: {colour: blue}").applies("", "app upgraded 2");
    stack.releases(&["name: rival, chart: ./app"]).run("apply").fails_with(&["belongs to adopt/app"]);
    stack.chart("app", &[WEB]).app("").run("apply").fails_with(&["adopted", "--allow-destroy"]);
    stack.run("delete").fails_with(&["adopted", "--yes"]);
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"colour": "blue", "theirs": "kept"}));
}

#[test]
fn an_object_is_protected_though_the_install_failed_before_adopting_it() {
    let stack = TestStack::new("half-adopted");
    stack.put(THEIRS);
    stack.chart("app", &[SETTINGS, &job("first", "helm.sh/hook: pre-install")]);
    stack
        .app("set: {failJob: exit}, apply: {takeOwnership: true}")
        .run("apply")
        .fails_with(&["was removed again"]);
    assert!(stack.has("ConfigMap", "settings"));

    stack
        .app("set: {failJob: exit}, apply: {takeOwnership: true, atomic: false}")
        .run("apply")
        .fails_with(&[]);
    stack.app("apply: {takeOwnership: true}").applies("", "app installed 2");
    stack.chart("app", &[WEB]).run("apply").fails_with(&["adopted", "--allow-destroy"]);
}

#[test]
fn a_field_of_another_manager_is_taken_only_by_force() {
    let stack = TestStack::new("conflict");
    stack.chart("app", &[SETTINGS]).app("").applies("", "app installed 1");
    stack.patch("ConfigMap", "settings", json!({"data": {"colour": "theirs"}}));
    stack.run("apply").fails_with(&[".data.colour", "forceConflicts"]);
    stack.app("apply: {forceConflicts: true}").applies("", "app repaired 1");
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "red");
}

#[test]
fn delete_goes_in_reverse_and_asks_above_the_threshold() {
    let stack = TestStack::new("reverse");
    stack.chart(
        "app",
        &[
            &config_map("'{{ .Release.Name }}'", ""),
            &config_map("'{{ .Release.Name }}-kept'", "helm.sh/resource-policy: keep"),
        ],
    );
    stack.releases(&["name: a, chart: ./app", "name: b, chart: ./app, needs: [a]"]).run("apply").succeeds();
    stack.run("delete --delete-confirm-threshold 2").fails_with(&["2 nodes", "--yes"]);
    assert_eq!(stack.run_json("delete").succeeds().changes(), ["deleted ConfigMap b", "deleted ConfigMap a"]);
    assert_eq!(stack.run_json("delete").succeeds().outcomes(), "a absent, b absent");
    assert!(stack.has("ConfigMap", "a-kept"));
    stack.applies("", "a installed 1, b installed 1");
}

#[test]
fn two_releases_with_one_object_are_refused_before_either_is_written() {
    let stack = TestStack::new("double-claim");
    stack.chart("app", &[SETTINGS]).releases(&["name: a, chart: ./app", "name: b, chart: ./app"]);
    stack.run("apply").fails_with(&[
        "ConfigMap double-claim/settings is in both",
        "double-claim/a",
        "double-claim/b",
    ]);
    assert!(!stack.has("Namespace", "double-claim"));
}

#[test]
fn a_hook_that_holds_data_and_asks_to_be_kept_outlives_leave_to_destroy() {
    let stack = TestStack::new("kept-hook");
    let annotations = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded, \
        helm.sh/resource-policy: keep";
    let claim = CLAIM.replace("{name: data}", &format!("{{name: data, annotations: {{{annotations}}} }}"));
    stack.chart("app", &[SETTINGS, &claim]).app("").applies("--allow-destroy", "app installed 1");
    assert!(stack.has("PersistentVolumeClaim", "data"));
}

#[test]
fn an_object_that_goes_before_it_is_adopted_is_created() {
    let stack = TestStack::new("adopt-leaving");
    stack.put(&THEIRS.replace("{name: settings}", "{name: settings, finalizers: [example.com/hold]}"));
    let resource = stack.cluster().resource("ConfigMap");
    stack
        .cluster()
        .with_client(async |client| client.delete(&resource, Some("adopt-leaving"), "settings", None).await)
        .unwrap();
    stack.chart("app", &[SETTINGS]).app("apply: {takeOwnership: true}");
    let mut running = stack.start(&mut stack.command("apply -o json"));
    running.wait_for("waits for the finalizer");
    stack.patch("ConfigMap", "settings", json!({"metadata": {"finalizers": null}}));
    assert_eq!(running.finish().succeeds().changes(), ["created ConfigMap settings"]);
}

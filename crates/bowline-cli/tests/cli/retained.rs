//! What outlives a node by design, and the generated values that go with its claims.

use serde_json::{Value, json};

use crate::support::definitions::settings;
use crate::support::documents::{CLAIM, config_map, crd};
use crate::support::kinds::{BROKEN, DATABASE, for_each_kind};
use crate::support::{Helm, TestStack};

/// It is drawn anew by each render.
const RANDOM: &str = "
apiVersion: v1
kind: Secret
metadata: {name: random}
data: {key: {{ randAlphaNum 16 | b64enc | quote }} }";

const FIXED: &str = "{apiVersion: v1, kind: Secret, metadata: {name: fixed}, stringData: {key: value}}";

fn key(stack: &TestStack) -> Value {
    stack.get("Secret", "random")["data"]["key"].clone()
}

#[test]
fn a_failed_install_keeps_the_password_with_the_claim_and_the_next_uses_it() {
    let stack = TestStack::new("password-stays");
    stack
        .only("chart", "app", &[RANDOM, FIXED, CLAIM, BROKEN])
        .run("apply")
        .fails_with(&["generated values"]);
    assert!(stack.has("PersistentVolumeClaim", "data") && !stack.has("Secret", "fixed"));
    let first = key(&stack);
    stack.run("apply").fails_with(&[]);
    stack.only("chart", "app", &[RANDOM, FIXED, CLAIM]).run("apply").succeeds();
    assert_eq!(key(&stack), first);
    stack.is_left_alone();
}

#[test]
fn a_deleted_database_comes_back_with_its_password() {
    for (name, command) in
        [("db-deleted", "delete"), ("db-pruned", "apply --prune"), ("db-undone", "rollback --run-id one")]
    {
        let stack = TestStack::new(name);
        let app = stack.source("chart", "app", &[RANDOM, FIXED, DATABASE]);
        stack.nodes(&[&app]).run("apply --run-id one").succeeds();
        let first = key(&stack);
        if command.contains("prune") {
            stack.only("files", "other", &[&settings("a", "a: b")]);
        }
        stack.run(command).succeeds().prints("data-db-0 stays").prints("random stays");
        assert!(!stack.has("Secret", "fixed"));
        stack.nodes(&[&app]).applies("", "app installed 1");
        assert_eq!(key(&stack), first);
    }
}

#[test]
fn a_change_that_only_draws_values_anew_is_no_change() {
    let stack = TestStack::new("comment-only");
    stack.only("chart", "app", &[RANDOM]).file("app/values.yaml", "a: b\n").applies("", "app installed 1");
    let first = key(&stack);
    stack.file("app/values.yaml", "a: b\n# a comment\n").applies("", "app unchanged 1");
    assert_eq!(key(&stack), first);
}

#[test]
fn a_release_that_helm_failed_to_install_is_upgraded() {
    let stack = TestStack::new("helm-failed");
    let mode = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: mode}\ndata: {install: '{{ .Release.IsInstall }}'}";
    stack
        .chart("app", &[mode, BROKEN])
        .helm(Helm::V4, "install app ./app --create-namespace")
        .fails_with(&[]);
    stack.only("chart", "app", &[mode]).applies("", "app upgraded 2");
    assert_eq!(stack.get("ConfigMap", "mode")["data"]["install"], "false");
}

#[test]
fn claims_and_the_namespace_are_listed_and_go_only_with_allow_destroy() {
    for_each_kind("retained", |stack, kind| {
        stack.only(kind, "app", &[DATABASE]).applies("", "app installed 1");
        let claim = "PersistentVolumeClaim data-db-0".to_owned();
        let namespace = format!("Namespace {}", stack.name);
        let listed = |flags: &str| {
            stack.run_json(&format!("delete --diff {flags}")).succeeds().differences()[2..].to_vec()
        };
        assert_eq!(listed(""), [format!("keep {claim}"), format!("keep {namespace}")]);
        assert_eq!(listed("--allow-destroy"), [format!("destroy {claim}"), format!("destroy {namespace}")]);

        stack.run("delete").succeeds().prints("data-db-0 stays").prints("`createNamespace` made it");
        assert_eq!(stack.names("PersistentVolumeClaim"), "data-db-0");
        stack.run("delete --allow-destroy").succeeds();
        assert!(stack.cluster().get("Namespace", "", &stack.name).is_none());
    });
}

#[test]
fn allow_destroy_leaves_what_is_kept_and_what_is_not_the_stacks() {
    let stack = TestStack::new("never-destroyed");
    let kept = config_map("kept", "helm.sh/resource-policy: keep");
    let hook = config_map("hook", "helm.sh/hook: pre-install");
    stack.only("chart", "app", &[RANDOM, DATABASE, &kept, &hook]);
    stack.file("app/crds/crd.yaml", crd("never-destroyed", &["v1"], &[]).replace("Widget", "Survivor"));
    stack.applies("", "app installed 1");
    stack.put(CLAIM);

    let run = stack.run("delete --allow-destroy").succeeds().prints("kept was kept").prints("it is a hook's");
    run.prints("it is in the chart's crds/").prints("Namespace never-destroyed stays");
    assert_eq!(stack.names("PersistentVolumeClaim"), "data");
    assert_eq!(stack.names("Secret"), "");
    assert_eq!(stack.names("ConfigMap"), "hook kept");
    assert!(stack.cluster().serves("Survivor"));
}

#[test]
fn a_retained_claim_that_is_kept_or_in_use_stays_with_its_secret() {
    let stack = TestStack::new("retained-in-use");
    stack.only("chart", "app", &[RANDOM, DATABASE]).run("apply").succeeds();
    stack.run("delete").succeeds();
    let policy = |policy: Value| json!({"metadata": {"annotations": {"helm.sh/resource-policy": policy}}});
    stack.patch("PersistentVolumeClaim", "data-db-0", policy("keep".into()));
    stack.run("delete --allow-destroy").succeeds();

    stack.patch("PersistentVolumeClaim", "data-db-0", policy(Value::Null));
    stack.put(DATABASE);
    stack.run("delete --allow-destroy").succeeds().prints("StatefulSet retained-in-use/db uses it");
    assert_eq!(stack.names("PersistentVolumeClaim"), "data-db-0");
    assert_eq!(stack.names("Secret"), "random");
}

#[test]
fn the_hint_for_what_a_prune_leaves_removes_that_and_nothing_else() {
    for_each_kind("pruned-claims", |stack, kind| {
        let stays = stack.source("files", "stays", &[&settings("a", "a: b")]);
        stack.nodes(&[&stays, &stack.source(kind, "old", &[DATABASE])]).run("apply").succeeds();
        let command = format!("delete --release default/{}/old --allow-destroy", stack.name);
        stack.nodes(&[&stays]).run("apply --prune").succeeds().prints(&format!("`bowline {command}`"));
        assert_eq!(stack.run_json(&command).succeeds().outcomes(), "old deleted");
        assert_eq!([stack.names("PersistentVolumeClaim"), stack.names("ConfigMap")], ["", "a"]);
    });
}

#[test]
fn a_password_survives_a_rename_and_a_reinstall_of_its_hook() {
    let stack = TestStack::new("password-moves");
    stack.only("chart", "old", &[RANDOM, DATABASE]).run("apply").succeeds();
    let first = key(&stack);
    stack.only("chart", "new", &[RANDOM, DATABASE]).run("apply --prune").succeeds();
    assert_eq!(key(&stack), first);

    let stack = TestStack::new("password-hook");
    let hook = RANDOM.replace("{name: random}", "{name: random, annotations: {helm.sh/hook: pre-install}}");
    stack.only("chart", "app", &[&hook, DATABASE]).run("apply").succeeds();
    let first = key(&stack);
    stack.run("delete").succeeds();
    stack.run("apply").succeeds();
    assert_eq!(key(&stack), first);
}

#[test]
fn a_kept_claim_keeps_its_password_through_every_delete() {
    let stack = TestStack::new("kept-claim");
    let claim = CLAIM.replace("{name: data}", "{name: data, annotations: {helm.sh/resource-policy: keep}}");
    stack.only("chart", "app", &[RANDOM, &claim]).run("apply").succeeds();
    for _ in 0..2 {
        stack.run("delete --allow-destroy").succeeds().prints("random stays");
    }
    assert_eq!(stack.names("Secret"), "random");
}

#[test]
fn a_stateful_set_that_would_take_its_claims_along_stays_on_record() {
    for_each_kind("takes-claims", |stack, kind| {
        let database = DATABASE
            .replace("selector:", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, selector:");
        stack.put(&CLAIM.replace("name: data", "name: data-db-0"));
        // Creation times are in seconds.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        stack.only(kind, "app", &[&database]).run("apply --run-id one").succeeds();
        for flags in ["", "--allow-destroy"] {
            stack.run(&format!("rollback --run-id one {flags}")).succeeds();
            assert!(stack.has("StatefulSet", "db"));
        }
        stack.run("delete --yes").succeeds();
        assert!(!stack.has("StatefulSet", "db"));
    });
}

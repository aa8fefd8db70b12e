//! A diff tells the whole plan, and what it finds stops the run at the right moment.

use rustix::process::Signal;
use serde_json::json;

use crate::support::definitions::{deployment, settings};
use crate::support::documents::{config_map, crd, job};
use crate::support::kinds::{BROKEN, for_each_kind};
use crate::support::{Helm, Proxy, TestCluster, TestStack, Verdict, eventually};

fn migration() -> String {
    job("migrate", "helm.sh/hook: pre-upgrade")
}

/// Does `work` when the Job `migrate` is created through `proxy.yaml`.
fn during_migration(stack: &TestStack, work: impl Fn(&TestCluster) + Send + Sync + 'static) {
    Proxy::start(stack, move |request| {
        if request.method == "PATCH" && request.path.contains("/jobs/migrate") {
            work(&TestCluster::shared());
        }
        Verdict::Forward
    });
}

#[test]
fn each_format_names_the_charts_versions_and_what_changes_in_a_hook() {
    let stack = TestStack::new("chart-and-hook");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: same, annotations: {helm.sh/hook: pre-upgrade}}}";
    let secret = |value: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s, annotations: {{helm.sh/hook: pre-upgrade}}}}, stringData: {{key: {value}}}}}"
        )
    };
    let version = |version: &str| {
        stack.file("app/Chart.yaml", format!("apiVersion: v2\nname: app\nversion: {version}"))
    };
    stack.only("chart", "app", &[&migration(), role, &secret("hunter1")]);
    version("0.1.0").applies("", "app installed 1");
    stack.only(
        "chart",
        "app",
        &[&migration().replace("image: job", "image: drop-all-tables"), role, &secret("hunter2")],
    );
    version("2.0.0");

    for format in ["text", "markdown", "json"] {
        let run = stack.run(&format!("diff --output {format}")).succeeds();
        let run = run.prints("0.1.0").prints("2.0.0").prints("drop-all-tables");
        assert!(!run.stdout.contains("hunter") && !run.stdout.contains("aHVudGVy"), "{run}");
    }
    stack.run("diff").prints("chart app 0.1.0 -> 2.0.0").prints("~ hook Job chart-and-hook/migrate");
    assert_eq!(stack.run_json("diff").json()["nodes"][0]["risky"], json!({}));
}

#[test]
fn a_rename_is_shown_as_a_move() {
    for_each_kind("shown-move", |stack, kind| {
        stack.only("chart", "old", &[&settings("a", "v: one")]).applies("", "old installed 1");
        stack.only(kind, "new", &[&settings("a", "v: one")]);
        let run = stack.run("diff --prune").succeeds().prints(&format!("/a (moved from {}/old)", stack.name));
        assert!(!run.stdout.contains("rift") && !run.stdout.contains("meta.helm.sh"), "{run}");
    });
}

#[test]
fn an_object_that_becomes_a_hook_is_not_destroyed() {
    let stack = TestStack::new("becomes-hook");
    stack.only("chart", "app", &[&config_map("a", "")]).applies("", "app installed 1");
    stack.only(
        "chart",
        "app",
        &[&config_map("a", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-failed")],
    );
    stack.differs_by("", &["app upgrade", "hook ConfigMap a"]);
    stack.applies("", "app upgraded 2");
    assert_eq!(stack.names("ConfigMap"), "a");

    stack
        .only("chart", "app", &[&config_map("a", "helm.sh/hook: pre-upgrade")])
        .applies("", "app upgraded 3");
    stack.run("rollback app 1").succeeds();
    assert!(stack.get("ConfigMap", "a")["metadata"]["annotations"]["helm.sh/hook"].is_null());
}

#[test]
fn a_pending_record_stops_the_dry_run_and_the_run_before_its_first_write() {
    let stack = TestStack::new("pending-record");
    stack.only("chart", "app", &[&deployment("web", "web", "0s")]).applies("", "app installed 1");
    let app = stack.source("chart", "app", &[&deployment("web", "web", "5m")]);
    let helm = stack.start_helm(Helm::V4, "upgrade app ./app --wait");
    eventually("Helm has begun", || stack.get("Deployment", "web")["metadata"]["generation"] == 2);
    helm.signal(Signal::KILL);
    helm.finish();

    stack.nodes(&[&stack.source("files", "first", &[&settings("a", "v: one")]), &(app + ", needs: [first]")]);
    assert_eq!(
        stack.run_json("diff").succeeds().json()["nodes"][1]["dangers"][0]["kind"],
        "pending-revision"
    );
    for command in ["apply --dry-run", "apply"] {
        stack.run(command).fails_with(&["pending-upgrade", "--takeover"]);
    }
    assert!(!stack.has("ConfigMap", "a"));
    stack.run("apply --dry-run --takeover").succeeds();
}

#[test]
fn a_malformed_object_stops_a_release_before_its_migration() {
    let stack = TestStack::new("known-refusal");
    let web = deployment("web", "web", "0s");
    stack.only("chart", "app", &[&web, &migration()]).applies("", "app installed 1");
    for (changed, added) in [("replicas: many", ""), ("replicas: -1", ""), ("replicas: 1", BROKEN)] {
        stack.only("chart", "app", &[&web.replace("replicas: 1", changed), &migration(), added]);
        stack.run("apply").fails_with(&["the server refuses"]);
        assert!(!stack.has("Job", "migrate"));
        assert_eq!(stack.revisions("app"), "1 deployed");
    }
}

#[test]
fn a_malformed_object_stops_any_node_before_its_own_hooks() {
    for_each_kind("refusal-own-hook", |stack, kind| {
        stack.script("migrate.sh", "touch migrated");
        let hooks = ", hooks: {preApply: [{type: script, script: {command: [./migrate.sh]}}]}";
        let invalid = settings("a", "'not a key': value");
        stack.nodes(&[&(stack.source(kind, "app", &[&invalid]) + hooks)]);
        stack.run("apply").fails_with(&["the server refuses"]);
        assert!(!stack.path("migrated").exists());
    });
}

#[test]
fn an_immutable_field_is_left_to_a_pre_upgrade_job_and_checked_after_it() {
    let stack = TestStack::new("hook-clears");
    let frozen = |value: &str| {
        settings("frozen", &format!("v: {value}")).replace(", data:", ", immutable: true, data:")
    };
    stack.only("chart", "app", &[&frozen("one")]).applies("", "app installed 1");
    stack.only("chart", "app", &[&settings("a", "v: one"), &frozen("two"), &migration()]);
    stack.run("diff --dry-run").succeeds().prints("! warning:").prints("checked again after the hooks");

    let run = stack.run_json("apply").fails_with(&["is immutable"]);
    assert!(!run.changes().contains(&"created ConfigMap a".to_owned()), "{run}");
    during_migration(&stack, |cluster| cluster.delete("ConfigMap", "hook-clears", "frozen"));
    stack.run("apply --kubeconfig proxy.yaml").succeeds();
    assert_eq!(stack.get("ConfigMap", "frozen")["data"]["v"], "two");
}

#[test]
fn a_stored_version_is_left_to_a_pre_upgrade_job() {
    let stack = TestStack::new("hook-migrates");
    let versions = |versions: &[&str]| crd("hook-migrates", versions, &[]).replace("Widget", "Migrant");
    stack.only("chart", "app", &[&versions(&["v1alpha1"])]).run("apply").succeeds();
    stack.only("chart", "app", &[&versions(&["v1", "v1alpha1"])]).run("apply").succeeds();
    stack.only("chart", "app", &[&versions(&["v1"]), &migration()]);
    stack.run("apply").fails_with(&["would lose the served version", "--allow-destroy"]);
    stack.run("apply --allow-destroy").fails_with(&["may be stored as v1alpha1", "rolled back"]);

    during_migration(&stack, |cluster| {
        let patch = json!({"status": {"storedVersions": ["v1"]}});
        cluster.patch("CustomResourceDefinition", "", "widgets.hook-migrates.test/status", &patch);
    });
    stack.run("apply --allow-destroy --kubeconfig proxy.yaml").succeeds();
}

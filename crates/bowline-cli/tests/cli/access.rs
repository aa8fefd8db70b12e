//! Finding a cluster and logging in to it.

use bowline_core::Limits;
use bowline_kube::Resource;
use serde_json::{Value, json};

use crate::support::documents::SETTINGS;
use crate::support::{TestCluster, TestStack, eventually};

/// That of an account which may do anything, but only in the stack's namespace.
pub fn token(stack: &TestStack) -> String {
    stack.put("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci}}");
    stack.put(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ci}, \
        subjects: [{kind: ServiceAccount, name: ci}], roleRef: {kind: ClusterRole, name: cluster-admin}}",
    );
    let request = json!({"metadata": {"name": "ci", "namespace": stack.name}, "spec": {}});
    let accounts = Resource::namespaced("v1", "ServiceAccount", "serviceaccounts");
    let reply = stack
        .cluster()
        .with_client(async |client| client.create_subresource(&accounts, "token", &request).await);
    reply.unwrap()["status"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn kubeconfigs_merge_and_log_in_by_token_or_plugin() {
    let stack = TestStack::new("access");
    let (token, admin) = (token(&stack), std::fs::read(stack.cluster().kubeconfig()).unwrap());
    let admin: Value = bowline_template::yaml::deserialize(&admin, &Limits::default()).unwrap();
    let exec = |command| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "interactiveMode": "Never"}});
    let users = [
        ("token", json!({"token": token})),
        ("wrong", json!({"token": "wrong"})),
        ("plugin", exec("./login")),
        ("failing", exec("./fail")),
    ];
    let logins = json!({
        "current-context": "token",
        "contexts": users.clone().map(|(name, _)| json!({"name": name, "context": {"cluster": admin["clusters"][0]["name"], "user": name}})),
        "users": users.map(|(name, user)| json!({"name": name, "user": user})),
    });
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    stack
        .file("kube/logins", logins.to_string())
        .file("kube/clusters", json!({"clusters": admin["clusters"]}).to_string());
    stack
        .script("kube/login", &format!("echo '{credential}'"))
        .script("kube/fail", "echo hunter2; echo log in first >&2; exit 1");
    stack.chart("app", &[SETTINGS]).app("");
    let apply = |flags: &str| {
        let mut command = stack.command(&format!("apply {flags}"));
        stack.start(command.env("KUBECONFIG", "kube/missing:kube/logins:kube/clusters")).finish()
    };

    apply("").succeeds().prints("1 installed");
    apply("--context plugin").succeeds().prints("1 unchanged");
    assert!(!apply("--context failing").fails_with(&["log in first"]).to_string().contains("hunter2"));
    apply("--context wrong").fails_with(&["credentials were refused"]);
    apply("--context plugni").fails_with(&["did you mean `plugin`?"]);
    apply("--kubeconfig kube/missing").fails_with(&["kube/missing"]);
}

#[test]
fn with_no_kubeconfig_the_places_tried_are_named() {
    let stack = TestStack::offline("nowhere");
    stack
        .chart("app", &[SETTINGS])
        .app("")
        .run("apply")
        .fails_with(&["[ROOT]/home/.kube/config", "--sandbox"]);
}

#[test]
fn a_broken_aggregated_api_stops_only_the_releases_that_use_it() {
    let stack = TestStack::on(TestCluster::start(), "aggregated");
    stack.put(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.test}, spec: {group: broken.test, \
        version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: aggregated, name: absent}}}",
    );
    eventually("it is found broken", || {
        stack.get("APIService", "v1.broken.test")["status"]["conditions"][0]["status"] == "False"
    });
    stack.chart("app", &[SETTINGS]).app("").applies("", "app installed 1");
    stack.chart("app", &["{apiVersion: broken.test/v1, kind: Thing, metadata: {name: a}}"]);
    stack.run("apply").fails_with(&["broken.test/v1"]);
}

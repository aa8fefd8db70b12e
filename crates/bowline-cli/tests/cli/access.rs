//! Finding a cluster and logging in to it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Limits;
use bowline_kube::Resource;
use serde_json::{Value, json};

use crate::locks::{gated, hold, leases};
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

/// Writes `own.yaml`, for the sandbox and this user.
fn log_in_as(stack: &TestStack, user: Value) {
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = user;
    stack.file("own.yaml", config.to_string());
}

/// A plugin that adds a line to `runs`, and gives the file `status`.
fn with_plugin(stack: &TestStack, status: &Value) {
    let version = "client.authentication.k8s.io/v1beta1";
    stack.script(
        "login",
        &format!(r#"echo >> runs; printf '{{"apiVersion": "{version}", "status": %s}}' "$(cat status)""#),
    );
    stack.file("status", status.to_string());
    log_in_as(stack, json!({"exec": {"apiVersion": version, "command": "./login"}}));
}

#[test]
fn a_plugin_runs_once_however_near_the_end_of_its_token_is() {
    let stack = TestStack::new("last-minute");
    let end = jiff::Timestamp::now() + std::time::Duration::from_secs(59);
    with_plugin(&stack, &json!({"token": token(&stack), "expirationTimestamp": end}));
    stack.chart("app", &[SETTINGS]).chart("other", &[&SETTINGS.replace("settings", "other")]);
    stack.releases(&["name: a, chart: ./app", "name: b, chart: ./other, cluster: {name: alias}"]);
    stack.run("apply -k own.yaml").succeeds();
    assert!(stack.read("runs").len() == 1 || jiff::Timestamp::now() > end);
}

#[test]
fn a_plugin_runs_again_when_its_token_is_revoked_in_a_run() {
    let stack = gated(TestStack::new("revoked"), &["name: next, chart: ./settings, needs: [slow]"]);
    with_plugin(&stack, &json!({"token": token(&stack)}));
    let running = hold(&stack, "-k own.yaml");
    // The next credentials are a certificate, which needs new connections.
    let admin: Value = serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    let pem = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(admin["users"][0]["user"][key].as_str().unwrap()).unwrap())
            .unwrap()
    };
    let status = json!({"clientCertificateData": pem("client-certificate-data"), "clientKeyData": pem("client-key-data")});
    stack.file("status", status.to_string());
    stack.delete("ServiceAccount", "ci");
    eventually("the server refuses the token", || stack.read("runs").len() > 1);
    stack.file("go", "");
    let run = running.finish().succeeds();
    assert_eq!(run.outcomes(), "next installed 1, slow installed 1");
    assert!(run.events_of("warning").is_empty() && leases(&stack).is_empty(), "{run}");
    assert_eq!(stack.read("runs").len(), 2);
}

#[test]
fn a_token_file_with_a_line_end_logs_in_and_a_missing_user_is_named() {
    let stack = TestStack::new("token-file");
    stack.chart("app", &[SETTINGS]).app("").file("token", token(&stack) + "\n");
    log_in_as(
        &stack,
        json!({"tokenFile": "token", "token": "stale", "client-certificate-data": "", "username": ""}),
    );
    stack.applies("-k own.yaml", "app installed 1");
    let mut config: Value = serde_json::from_str(&stack.read("own.yaml")).unwrap();
    config["contexts"][0]["context"]["user"] = "nobody".into();
    stack
        .file("own.yaml", config.to_string())
        .run("apply -k own.yaml")
        .fails_with(&["no user named `nobody`"]);
}

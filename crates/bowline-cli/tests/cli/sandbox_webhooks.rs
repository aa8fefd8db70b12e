//! A sandbox that calls admission webhooks.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::time::Duration;

use bowline_kube::Client;
use serde_json::json;

use crate::support::{Admission, TestCluster, TestStack, Webhook, eventually};

#[test]
fn a_webhook_on_loopback_mutates_and_denies() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "webhook-called").with_workloads();
    let webhook =
        Webhook::start(
            &stack,
            "/configmaps",
            &["CREATE", "UPDATE"],
            |request| match request["object"]["data"]["value"].as_str() {
                Some("good") => {
                    Admission::Mutate(json!([{"op": "add", "path": "/data/seen", "value": "yes"}]))
                }
                Some("bad") => Admission::Deny("policy says no"),
                Some(_) => Admission::Away,
                None => Admission::Allow,
            },
        );
    stack.releases(&["name: app, chart: ./settings, set: {value: good}"]).run("apply").succeeds();
    assert_eq!(stack.get("ConfigMap", "app")["data"]["seen"], "yes");
    assert!(webhook.seen().iter().any(|request| request["name"] == "app"));

    stack.edit("stack.yaml", "good", "bad").run("apply").fails_with(&["policy says no"]);
}

#[test]
fn the_flag_turns_webhooks_on_but_never_in_a_sandbox_that_is_up() {
    let stack = TestStack::offline("webhook-flag");
    stack.run("sandbox up").succeeds();
    let refused = stack.run("sandbox up --webhooks");
    stack.run("sandbox down").succeeds();
    assert_ne!(refused.code, Some(0));
    refused.prints("is already up, and skips webhooks").prints("bowline sandbox down default");

    let up = stack.run("sandbox up --webhooks");
    stack.run("sandbox down").succeeds();
    up.succeeds().prints("It calls admission webhooks that have a loopback url.");
}

#[test]
fn a_webhook_behind_a_service_is_not_dialled_even_on_loopback() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "webhook-service");
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    backend.set_nonblocking(true).unwrap();
    stack.put("{apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {type: ExternalName, externalName: localhost}}");
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": stack.name},
        "webhooks": [{
            "name": "gate.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": stack.name, "name": "gate", "port": backend.local_addr().unwrap().port()}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stack.name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"], "operations": ["*"]}],
        }],
    });
    stack.put(&configuration.to_string());

    let ranges = stack.cluster().resource("LimitRange");
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"generateName": "a", "namespace": stack.name}});
    eventually("the call fails", || {
        let create = async |client: &Client| {
            client.with_retry_budget(Duration::ZERO).create(&ranges, &range, "test").await
        };
        let reply = stack.cluster().with_client(create);
        reply.is_err_and(|error| error.fault().to_string().contains("sandbox-has-no-network"))
    });
    assert_eq!(backend.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

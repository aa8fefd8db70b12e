//! What a webhook does to an object is no drift, and one that is down does not keep its own repair out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::definitions::settings;
use crate::support::kinds::KINDS;
use crate::support::objects::deployment;
use crate::support::{Admission, Helm, TestCluster, TestStack, Webhook, eventually};

/// The server spells this value otherwise, so the object never plainly matches.
const HALF_A_CPU: &str = "resources: {limits: {cpu: 0.5}},";

fn mirror(request: &Value) -> Admission {
    let image = request["object"]["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    Admission::Mutate(json!([
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": format!("mirror/{image}")},
        {"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {"key": "arch", "operator": "Exists"}},
    ]))
}

fn web(container: &str) -> String {
    deployment("", "tolerations: [{key: own, operator: Exists}],", container)
}

#[test]
fn what_a_webhook_changed_at_creation_stays() {
    for kind in KINDS {
        let stack = TestStack::on(TestCluster::with_webhooks(), &format!("mirrored-{kind}"));
        Webhook::start(&stack, "apps/deployments", &["CREATE"], mirror);
        stack.only(kind, "app", &[&web("")]).applies("", "app installed 1");
        stack.differs_by("", &[]);
        stack.is_left_alone();

        stack.only(kind, "app", &[&web(HALF_A_CPU)]).applies("", "app upgraded 2");
        stack.is_left_alone();
        assert_eq!(stack.pod_spec()["containers"][0]["image"], "mirror/app:1");
        assert_eq!(stack.pod_spec()["tolerations"][1]["key"], "arch");

        stack.only(kind, "app", &[&web("").replace("app:1", "app:2")]).applies("", "app upgraded 3");
        assert_eq!(stack.pod_spec()["containers"][0]["image"], "app:2");
    }
}

#[test]
fn what_a_webhook_changed_in_helms_install_stays_too() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "mirrored-helm");
    Webhook::start(&stack, "apps/deployments", &["CREATE"], mirror);
    stack.chart("app", &[&web("")]).helm(Helm::V4, "install app ./app").succeeds();
    stack.app("").applies("", "app unchanged 1");
    assert_eq!(stack.pod_spec()["containers"][0]["image"], "mirror/app:1");
}

#[test]
fn a_stamp_that_differs_each_time_is_no_change() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "stamped");
    let calls = AtomicUsize::new(0);
    Webhook::start(&stack, "apps/deployments", &["CREATE", "UPDATE"], move |_| {
        let stamp = calls.fetch_add(1, Ordering::Relaxed).to_string();
        Admission::Mutate(json!([{"op": "add", "path": "/metadata/annotations/stamp", "value": stamp}]))
    });
    stack.chart("app", &[&web(HALF_A_CPU)]).app("").applies("", "app installed 1");
    stack.differs_by("", &[]);
    stack.is_left_alone();
}

#[test]
fn a_webhook_that_is_down_does_not_keep_its_server_from_coming_back() {
    let stack = TestStack::on(TestCluster::with_webhooks(), "revived");
    let is_up = Arc::new(AtomicBool::new(true));
    let seen = is_up.clone();
    Webhook::start(&stack, "/resourcequotas", &["CREATE", "UPDATE"], move |_| {
        if seen.load(Ordering::Relaxed) { Admission::Allow } else { Admission::Away }
    });
    let quota = |memory: &str| {
        format!(
            "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: all}}, spec: {{hard: {{requests.storage: {memory}}}}}}}"
        )
    };
    let install =
        |memory| stack.chart("app", &[&quota(memory), &settings("plain", "a: b"), &web("")]).app("");
    install("0.5Gi").applies("", "app installed 1");
    for (memory, outcome) in [("0.5Gi", "app repaired 1"), ("1Gi", "app upgraded 2")] {
        stack.delete("Deployment", "web");
        is_up.store(false, Ordering::Relaxed);
        let run = stack.start(&mut install(memory).command("apply --output json"));
        eventually("the server is back", || stack.has("Deployment", "web"));
        is_up.store(true, Ordering::Relaxed);
        assert_eq!(run.finish().succeeds().outcomes(), outcome);
    }
}

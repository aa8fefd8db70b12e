//! The sandbox that the tests share, each in a namespace of its own.

use std::path::Path;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use bowline_kube::{Client, Collection, Patch, Resource, Snapshot, Target};
use bowline_sandbox::{Options, Sandbox};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep};

/// Started on a thread and a runtime that end at once, so every test also shows that it needs neither.
pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let start =
        || Runtime::new().unwrap().block_on(Sandbox::start(&Options::from_env().unwrap(), |_| {})).unwrap();
    thread::spawn(start).join().unwrap()
});

pub async fn client_for(kubeconfig: &Path) -> Client {
    Client::new(&Target { kubeconfig: Some(kubeconfig.to_owned()), context: None }, None).await.unwrap()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds().await {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
}

pub struct Namespace {
    pub client: Client,
    name: &'static str,
}

impl Namespace {
    pub async fn new(name: &'static str) -> Self {
        let namespace = Self { client: client_for(SANDBOX.kubeconfig()).await, name };
        namespace.create("Namespace", name, json!({})).await;
        namespace.until("ServiceAccount", "default", |_| true).await;
        namespace
    }

    pub async fn create(&self, kind: &str, name: &str, mut object: Value) -> Value {
        let resource = resource(kind);
        object["apiVersion"] = json!(resource.api_version);
        object["kind"] = json!(kind);
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(resource.namespaced.then_some(self.name));
        self.client.create(&resource, &object, "test").await.unwrap()
    }

    pub async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.client.get(&resource(kind), Some(self.name), name).await.unwrap()
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let listing = self.client.list(&Collection::new(&resource(kind), Some(self.name))).await.unwrap();
        listing.items.iter().map(Snapshot::json).collect()
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.client.patch(&resource(kind), Some(self.name), name, Patch::Merge(&patch)).await.unwrap();
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        self.client.delete(&resource(kind), Some(self.name), name, None).await.unwrap();
    }

    pub async fn until(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        eventually(&format!("{kind} {name}"), async || {
            found = self.get(kind, name).await.filter(&holds);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub async fn until_gone(&self, kind: &str, name: &str) {
        eventually(&format!("the end of {kind} {name}"), async || self.get(kind, name).await.is_none()).await;
    }
}

pub fn resource(kind: &str) -> Resource {
    let plural = format!("{}s", kind.to_lowercase());
    match kind {
        "Namespace" => Resource::cluster_scoped("v1", kind, &plural),
        "APIService" => Resource::cluster_scoped("apiregistration.k8s.io/v1", kind, &plural),
        "CustomResourceDefinition" => Resource::cluster_scoped("apiextensions.k8s.io/v1", kind, &plural),
        "ValidatingWebhookConfiguration" => {
            Resource::cluster_scoped("admissionregistration.k8s.io/v1", kind, &plural)
        }
        "Deployment" | "StatefulSet" | "DaemonSet" => Resource::namespaced("apps/v1", kind, &plural),
        "Job" => Resource::namespaced("batch/v1", kind, &plural),
        _ => Resource::namespaced("v1", kind, &plural),
    }
}

/// A pod, or the template of one.
pub fn pod(restart_policy: &str) -> Value {
    json!({"spec": {"restartPolicy": restart_policy, "containers": [{"name": "app", "image": "app:1"}]}})
}

pub fn workload(name: &str) -> Value {
    let mut template = pod("Always");
    template["metadata"]["labels"] = json!({"app": name});
    json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

pub fn has_condition(object: &Value, kind: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
}

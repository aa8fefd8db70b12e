//! Who may reach the control plane, and what it may reach.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use bowline_kube::{Collection, Resource};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cluster::{Namespace, SANDBOX, client_for, eventually, has_condition, pod, resource};

async fn refusal_for(user: Value) -> Option<u16> {
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(SANDBOX.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"] = user;
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, kubeconfig.to_string()).unwrap();
    client_for(file.path()).await.list(&Collection::new(&resource("Secret"), None)).await.err()?.code()
}

#[tokio::test]
async fn strangers_are_refused_and_rbac_holds() {
    let space = Namespace::new("access").await;
    let folder = fs::metadata(SANDBOX.kubeconfig().parent().unwrap()).unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
    assert_eq!(refusal_for(json!({})).await, Some(401));

    let request = json!({"metadata": {"namespace": "access", "name": "default"}, "spec": {}});
    let issued =
        space.client.create_subresource(&resource("ServiceAccount"), "token", &request).await.unwrap();
    assert_eq!(refusal_for(json!({"token": issued["status"]["token"]})).await, Some(403));
}

#[tokio::test]
async fn webhooks_are_never_called() {
    let space = Namespace::new("webhooks").await;
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    backend.set_nonblocking(true).unwrap();
    let address = json!({"url": format!("https://{}/", backend.local_addr().unwrap())});
    let admission = json!({"webhooks": [{
        "name": "deny.example.com",
        "clientConfig": address,
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }]});
    space.create("ValidatingWebhookConfiguration", "deny", admission).await;
    let version = |name| json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({"spec": {
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [version("v1"), version("v2")],
        "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": address, "conversionReviewVersions": ["v1"]}},
    }});
    space.create("CustomResourceDefinition", "widgets.example.com", definition).await;
    space
        .until("CustomResourceDefinition", "widgets.example.com", |crd| has_condition(crd, "Established"))
        .await;

    let widgets = |version| Resource::cluster_scoped(&format!("example.com/{version}"), "Widget", "widgets");
    let widget = json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "w"}});
    eventually("a widget", async || space.client.create(&widgets("v2"), &widget, "test").await.is_ok()).await;
    let converted = space.client.with_retry_budget(Duration::ZERO).get(&widgets("v1"), None, "w").await;
    let message = converted.unwrap_err().fault().to_string();
    assert!(message.contains("sandbox-has-no-network"), "{message}");
    assert_eq!(backend.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_namespace_is_emptied_and_goes_although_an_api_service_has_no_backend() {
    let space = Namespace::new("doomed").await;
    let api = json!({"spec": {
        "group": "metrics.example.com",
        "version": "v1",
        "service": {"namespace": "default", "name": "absent"},
        "insecureSkipTLSVerify": true,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }});
    space.create("APIService", "v1.metrics.example.com", api).await;
    let mut held = pod("Always");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    space.create("Pod", "held", held).await;
    space.create("Secret", "password", json!({})).await;

    space.delete("Namespace", "doomed").await;
    space
        .until("Namespace", "doomed", |doomed| has_condition(doomed, "NamespaceDeletionDiscoveryFailure"))
        .await;
    space.patch("Pod", "held", json!({"metadata": {"finalizers": null}})).await;
    space.until_gone("Namespace", "doomed").await;
    assert_eq!(space.get("Secret", "password").await, None);
}

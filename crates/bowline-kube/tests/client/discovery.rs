//! First contact with a server, and the discovery of what it serves.

use bowline_core::ErrorCode;
use bowline_kube::object::{Kinds, ObjectError};
use bowline_kube::{Cluster, Reach};
use futures::future::try_join;
use serde_json::json;
use tokio::time::Instant;

use crate::script::{Reply, Script, group, version};

async fn connect(script: &Script) -> Cluster {
    Cluster::connect(script.client(), Reach::Namespace).await.unwrap()
}

#[tokio::test]
async fn aggregated_discovery_takes_two_requests() {
    let script = Script::new([version(), group("", "Secret"), group("batch", "Job")]);
    let catalog = connect(&script).await.catalog();
    assert!(catalog.find("v1", "Secret").is_some() && catalog.find("batch/v1", "Job").is_some());
    assert_eq!(script.requests(), ["GET /version", "GET /api", "GET /apis"]);
}

#[tokio::test]
async fn an_older_server_is_asked_for_each_api_and_one_that_fails_counts_as_unavailable() {
    let script = Script::new([
        version(),
        Reply::Json(json!({"versions": ["v1"]})),
        Reply::Json(json!({"groups": [{"versions": [{"groupVersion": "metrics.k8s.io/v1"}]}]})),
        Reply::Json(json!({"resources": [{"name": "secrets", "kind": "Secret", "namespaced": true}]})),
        Reply::SlowDown(30),
    ]);
    let catalog = connect(&script).await.catalog();
    assert_eq!(script.requests()[3..], ["GET /api/v1", "GET /apis/metrics.k8s.io/v1"]);
    let kinds = Kinds::new(&catalog, []);
    let resolve = |api: &str, kind: &str| {
        kinds.resolve(json!({"apiVersion": api, "kind": kind, "metadata": {"name": "a"}}), "shop")
    };
    assert!(resolve("v1", "Secret").is_ok());
    assert!(matches!(resolve("metrics.k8s.io/v1", "PodMetrics"), Err(ObjectError::Unavailable { .. })));
    assert!(matches!(resolve("batch/v1", "Job"), Err(ObjectError::NotServed { .. })));
}

#[tokio::test]
async fn callers_share_one_refresh_and_a_fresh_catalog_costs_no_request() {
    let at_first = [version(), group("", "Secret"), group("batch", "Job")];
    let script = Script::new(at_first.into_iter().chain([group("", "Secret"), group("apps", "Deployment")]));
    let before = Instant::now();
    let cluster = connect(&script).await;
    assert!(cluster.catalog_since(before).await.unwrap().has_api("batch/v1"));
    assert_eq!(script.requests().len(), 3);

    let now = Instant::now();
    let (one, other) = try_join(cluster.catalog_since(now), cluster.catalog_since(now)).await.unwrap();
    assert!(one.has_api("apps/v1") && other.has_api("apps/v1") && !one.has_api("batch/v1"));
    assert_eq!(script.requests().len(), 5);
}

#[tokio::test]
async fn a_busy_server_gets_longer_than_first_contact_allows() {
    let script = Script::new([Reply::SlowDown(10), version(), group("", "Secret"), group("batch", "Job")]);
    assert_eq!(connect(&script).await.version().minor, "33");
}

#[tokio::test]
async fn refused_credentials_end_first_contact_at_once() {
    let script = Script::new([Reply::Refusal(401, "Unauthorized"), version()]);
    let error = Cluster::connect(script.client(), Reach::Namespace).await.err().unwrap();
    assert_eq!((error.code, script.requests().len()), (ErrorCode::Unauthenticated, 1));
}

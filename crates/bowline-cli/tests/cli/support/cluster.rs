//! A sandbox, and its objects as an administrator sees them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bowline_kube::{Catalog, Client, Cluster, Collection, Patch, Reach, Resource, Target};
use bowline_programs::Store;
use bowline_sandbox::{Options, Sandbox, Webhooks};
use serde_json::Value;
use tokio::runtime::Runtime;

/// The field manager of what tests write.
const MANAGER: &str = "someone-else";
/// Controllers write these on their own.
const RESTLESS_KINDS: [&str; 4] = ["Event", "Endpoints", "EndpointSlice", "Lease"];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static SHARED: LazyLock<Arc<TestCluster>> = LazyLock::new(TestCluster::start);
static WITH_WEBHOOKS: LazyLock<Arc<TestCluster>> = LazyLock::new(|| TestCluster::launch(Webhooks::Loopback));

pub struct TestCluster {
    sandbox: Sandbox,
    cluster: Cluster,
}

impl TestCluster {
    /// The one that all tests use at once. It ends with the process.
    pub fn shared() -> Arc<Self> {
        SHARED.clone()
    }

    /// The one that all tests with a [`super::Webhook`] use at once.
    pub fn with_webhooks() -> Arc<Self> {
        WITH_WEBHOOKS.clone()
    }

    /// For a test that changes or counts what is not in its own namespace.
    pub fn start() -> Arc<Self> {
        Self::launch(Webhooks::Skipped)
    }

    fn launch(webhooks: Webhooks) -> Arc<Self> {
        let options = Options::new(std::env::temp_dir().join(root_name()), Store::from_env().unwrap());
        RUNTIME.block_on(async {
            let sandbox = Sandbox::start(&options.with_webhooks(webhooks), |_| ()).await.unwrap();
            let target = Target { kubeconfig: Some(sandbox.kubeconfig().to_owned()), context: None };
            let client = Client::new(&target, None).await.unwrap();
            Arc::new(Self { sandbox, cluster: Cluster::connect(client, Reach::Cluster).await.unwrap() })
        })
    }

    pub fn restart_api_server(&mut self, downtime: Duration) {
        RUNTIME.block_on(self.sandbox.restart_api_server(downtime)).unwrap();
    }

    pub fn kubeconfig(&self) -> &Path {
        self.sandbox.kubeconfig()
    }

    /// For what the other methods do not cover.
    pub fn with_client<T>(&self, call: impl AsyncFnOnce(&Client) -> T) -> T {
        RUNTIME.block_on(call(self.cluster.client()))
    }

    #[track_caller]
    pub fn resource(&self, kind: &str) -> Resource {
        let find = |catalog: Arc<Catalog>| catalog.of_kind(kind).first().cloned();
        find(self.cluster.catalog()).or_else(|| find(self.catalog())).expect(kind)
    }

    pub fn resource_in(&self, api_version: &str, kind: &str) -> Option<Resource> {
        let find = |catalog: Arc<Catalog>| catalog.find(api_version, kind).cloned();
        find(self.cluster.catalog()).or_else(|| find(self.catalog()))
    }

    pub fn serves(&self, kind: &str) -> bool {
        !self.catalog().of_kind(kind).is_empty()
    }

    /// The namespace is ignored for a kind that has none, here and below.
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        let resource = self.resource(kind);
        self.with_client(async |client| client.get(&resource, Some(namespace), name).await).unwrap()
    }

    pub fn list(&self, kind: &str, namespace: Option<&str>) -> Vec<Value> {
        let collection = Collection::new(&self.resource(kind), namespace);
        let listing = self.with_client(async |client| client.list(&collection).await).unwrap();
        listing.items.iter().map(bowline_kube::Snapshot::json).collect()
    }

    /// A forced server-side apply.
    pub fn apply(&self, namespace: &str, object: &Value) -> Value {
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        self.send(
            kind,
            namespace,
            name,
            Patch::Apply { object, manager: MANAGER, force: true, dry_run: false },
        )
    }

    /// A JSON merge patch.
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: &Value) -> Value {
        self.send(kind, namespace, name, Patch::Merge(patch))
    }

    /// A JSON merge patch of the status subresource, as a controller makes it.
    pub fn set_status(&self, kind: &str, namespace: &str, name: &str, status: Value) {
        let (resource, patch) = (self.resource(kind), serde_json::json!({"status": status}));
        self.with_client(async |client| {
            client.patch_status(&resource, Some(namespace), name, Patch::Merge(&patch)).await
        })
        .unwrap();
    }

    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        let resource = self.resource(kind);
        self.with_client(async |client| client.delete(&resource, Some(namespace), name, None).await).unwrap();
        super::eventually("the object is gone", || self.get(kind, namespace, name).is_none());
    }

    /// The `resourceVersion` of each object in a namespace, or in the whole cluster. Equal results prove that
    /// nothing was written in between.
    pub fn versions(&self, namespace: Option<&str>) -> BTreeMap<String, String> {
        let catalog = self.catalog();
        let resources = catalog.apis().iter().filter_map(|api| {
            let (api_version, kind) = api.rsplit_once('/')?;
            catalog.find(api_version, kind).filter(|_| !RESTLESS_KINDS.contains(&kind))
        });
        let list = async |resource: &Resource| {
            // Some kinds cannot be listed, and another test may just have removed its CRD.
            let listing = self.cluster.client().list_metadata(&Collection::new(resource, namespace)).await;
            let items = listing.map_or_else(|_| Vec::new(), |listing| listing.items);
            let entry = |item: &bowline_kube::Snapshot| {
                (
                    resource.reference(item.namespace(), item.name()).to_string(),
                    item.resource_version().to_owned(),
                )
            };
            items.iter().map(entry).collect::<Vec<_>>()
        };
        let lists = resources.filter(|resource| resource.namespaced || namespace.is_none()).map(list);
        RUNTIME.block_on(futures::future::join_all(lists)).into_iter().flatten().collect()
    }

    fn send(&self, kind: &str, namespace: &str, name: &str, patch: Patch) -> Value {
        let resource = self.resource(kind);
        self.with_client(async |client| client.patch(&resource, Some(namespace), name, patch).await).unwrap()
    }

    fn catalog(&self) -> Arc<Catalog> {
        RUNTIME.block_on(self.cluster.catalog_since(tokio::time::Instant::now())).unwrap()
    }
}

fn root_name() -> String {
    format!("bowline-test-sandboxes-{}", rustix::process::getuid().as_raw())
}

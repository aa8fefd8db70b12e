//! One connected cluster: its client, what it serves, and the watches that all nodes share.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_net::{OnceMap, SharedReads};
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::admission::Mutators;
use crate::cache::WatchCache;
use crate::change::Transfers;
use crate::client::{Client, Notice};
use crate::discovery::{Catalog, Discovery};
use crate::error::ApiError;
use crate::kinds;
use crate::object::Live;
use crate::resource::{Collection, Resource};
use crate::verbs::{Listing, ServerVersion};

/// First contact is short, so that a wrong address fails within seconds.
const CONTACT_RETRY_BUDGET: Duration = Duration::from_secs(3);
/// For a proxy's tunnel, the TLS handshake and the reply, at 5 s each.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(20);

/// How far shared watches and lists reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Namespace,
    /// One request for all namespaces, or one for each if the server forbids that. Secrets are read one by one.
    Cluster,
}

/// Clones share discovery and watches.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    shared: Arc<Shared>,
    /// `None` unless the handle is for a dry run.
    expected: Option<Arc<[Resource]>>,
    transfers: Arc<Transfers>,
}

struct Shared {
    /// Watches outlive the node that started them, so they use no node's handle.
    client: Client,
    version: ServerVersion,
    discovery: Discovery,
    reach: Reach,
    caches: Mutex<HashMap<Collection, WatchCache>>,
    /// The names in each collection when a dry run first asked.
    names: OnceMap<Collection, Arc<HashSet<String>>, ApiError>,
    lists: SharedReads<Collection, Arc<Listing>>,
    metadata_lists: SharedReads<Collection, Arc<Listing>>,
    /// The kinds whose failing watches the user has been told of.
    unwatched: Mutex<HashSet<Resource>>,
    mutators: OnceCell<Mutators>,
}

impl Cluster {
    pub async fn connect(client: Client, reach: Reach) -> Result<Self, Diagnostic> {
        let contact = client.with_retry_budget(CONTACT_RETRY_BUDGET).with_reply_timeout(CONTACT_TIMEOUT);
        let version = match contact.version().await {
            // A server that answers is at the right address, and gets the usual time to recover.
            Err(error) if error.status().is_some() && error.fault().is_transient() => {
                client.version().await?
            }
            answer => answer?,
        };
        let discovery = Discovery::new(&client).await?;
        let shared = Shared {
            client: client.clone(),
            version,
            discovery,
            reach,
            caches: Mutex::default(),
            names: OnceMap::default(),
            lists: SharedReads::default(),
            metadata_lists: SharedReads::default(),
            unwatched: Mutex::default(),
            mutators: OnceCell::new(),
        };
        Ok(Self { client, shared: Arc::new(shared), expected: None, transfers: Arc::default() })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The same cluster through another handle, such as one with a node's retry budget and listener.
    pub fn through(&self, client: Client) -> Self {
        Self { client, ..self.clone() }
    }

    /// A handle for a dry run, which counts on the kinds that earlier nodes will define.
    pub fn expecting(&self, kinds: &[Resource]) -> Self {
        let catalog = self.catalog();
        let unserved = kinds.iter().filter(|kind| catalog.find(&kind.api_version, &kind.kind).is_none());
        Self { expected: Some(unserved.cloned().collect()), ..self.clone() }
    }

    /// The kinds that are not served yet, and that this handle counts on.
    pub fn expected(&self) -> &[Resource] {
        self.expected.as_deref().unwrap_or_default()
    }

    pub fn version(&self) -> &ServerVersion {
        &self.shared.version
    }

    pub fn reach(&self) -> Reach {
        self.shared.reach
    }

    pub fn transfers(&self) -> &Transfers {
        &self.transfers
    }

    /// A handle for planning what the run will not do, and which must therefore lay claim to no object.
    pub fn without_transfers(&self) -> Self {
        Self { transfers: Arc::default(), ..self.clone() }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.shared.discovery.catalog()
    }

    /// The catalog as it was at `since` or later. Costs nothing if it is already that fresh.
    pub async fn catalog_since(&self, since: Instant) -> Result<Arc<Catalog>, ApiError> {
        self.shared.discovery.refresh(&self.client, since).await
    }

    pub(crate) fn learn_crd(&self, crd: &Value) {
        self.shared.discovery.learn(crd);
    }

    /// Whether admission is known to be able to change objects of the kind. The cluster is asked once.
    pub(crate) async fn may_mutate(&self, resource: &Resource) -> bool {
        let read = || async { Mutators::read(&self.client, &self.catalog()).await };
        self.shared.mutators.get_or_init(read).await.cover(resource)
    }

    /// The uid of the `kube-system` Namespace, which identifies a cluster for its whole life.
    pub async fn uid(&self) -> Result<Option<String>, ApiError> {
        let namespace = self.client.get(&kinds::namespaces(), None, "kube-system").await?;
        Ok(namespace.map(|namespace| crate::json::uid(&namespace).to_owned()))
    }

    /// As fresh as the client's own list, with one request for the nodes that ask at the same time.
    pub async fn list(&self, collection: &Collection) -> Result<Arc<Listing>, ApiError> {
        self.shared.lists.get(collection, async { self.client.list(collection).await.map(Arc::new) }).await
    }

    /// As [`Self::list`], with only the metadata.
    pub(crate) async fn list_metadata(&self, collection: &Collection) -> Result<Arc<Listing>, ApiError> {
        let list = async { self.client.list_metadata(collection).await.map(Arc::new) };
        self.shared.metadata_lists.get(collection, list).await
    }

    /// The live object: from the shared watch of those with `labels` if it is among them, else from the server.
    pub(crate) async fn live(
        &self,
        resource: &Resource,
        object: &ObjectRef,
        labels: Option<&str>,
    ) -> Result<Option<Value>, ApiError> {
        let namespace = object.namespace.as_deref();
        // No selector tells a stack's Secrets from other teams', and a watch for each namespace would cost more.
        if self.shared.reach == Reach::Cluster && is_secret(resource) {
            return self.client.get(resource, namespace, &object.name).await;
        }
        if labels.is_some()
            && let Ok(cache) = self.shared_cache(resource, namespace, labels).await
            && let Some(snapshot) = cache.get(namespace, &object.name)
        {
            return Ok(Some(Live::listed(resource, &snapshot).state));
        }
        if self.expected.is_some() && namespace.is_some() && self.was_absent(resource, object).await {
            return Ok(None);
        }
        self.client.get(resource, namespace, &object.name).await
    }

    /// One list serves all the new objects of a kind in a namespace. Only a dry run can do with so old an answer.
    async fn was_absent(&self, resource: &Resource, object: &ObjectRef) -> bool {
        let collection = Collection::new(resource, object.namespace.as_deref());
        let list = async {
            let listing = self.client.list_metadata(&collection).await?;
            Ok(Arc::new(listing.items.iter().map(|item| item.name().to_owned()).collect()))
        };
        self.shared.names.get(collection.clone(), list).await.is_ok_and(|names| !names.contains(&object.name))
    }

    /// The run's watch that covers a namespace. Fails while that watch does.
    pub(crate) async fn shared_cache(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: Option<&str>,
    ) -> Result<WatchCache, Arc<ApiError>> {
        // Without labels, a whole cluster's pods would be far more than a run needs.
        if self.shared.reach == Reach::Cluster
            && labels.is_some()
            && !is_secret(resource)
            && let Ok(cache) = self.cache_of(resource, None, labels).synced().await
        {
            return Ok(cache);
        }
        self.cache_of(resource, namespace, labels).synced().await
    }

    fn cache_of(&self, resource: &Resource, namespace: Option<&str>, labels: Option<&str>) -> WatchCache {
        let collection =
            labels.into_iter().fold(Collection::new(resource, namespace), Collection::with_labels);
        let mut caches = locked(&self.shared.caches);
        let start = |collection: &Collection| WatchCache::start(&self.shared.client, collection.clone());
        caches.entry(collection).or_insert_with_key(start).clone()
    }

    /// A watch of one object, which ends when it is dropped.
    pub(crate) async fn own_cache(
        &self,
        resource: &Resource,
        object: &ObjectRef,
    ) -> Result<WatchCache, Arc<ApiError>> {
        let collection =
            Collection::new(resource, object.namespace.as_deref()).with_field("metadata.name", &object.name);
        WatchCache::start(&self.shared.client, collection).synced().await
    }

    /// Tells the listener that a wait has to do without its watch, once for each kind.
    pub(crate) fn report_watch_failure(&self, resource: &Resource, error: &ApiError) {
        // The server says this for a moment of each new kind.
        let is_starting =
            error.status().is_some_and(|status| status.message.contains("storage is (re)initializing"));
        if !is_starting && locked(&self.shared.unwatched).insert(resource.clone()) {
            self.client.notify(Notice::WatchFailed(error));
        }
    }
}

fn is_secret(resource: &Resource) -> bool {
    resource.kind == "Secret" && resource.api_version == "v1"
}

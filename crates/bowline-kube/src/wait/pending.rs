//! One object that is not ready yet, and the watch that brings its news.

use serde_json::Value;
use tokio::time::Instant;

use super::{Wait, pods};
use crate::cache::WatchCache;
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{number, uid};
use crate::kinds;
use crate::object::{Live, expires};
use crate::readiness::Readiness;
use crate::readiness::stall::Stall;

pub(super) struct Pending<'a> {
    pub object: Live,
    pub readiness: Readiness,
    pub stall: Option<Stall>,
    pub stalled_since: Instant,
    wait: Wait<'a>,
    cache: Option<WatchCache>,
    /// The version of the last snapshot taken from the view.
    seen: String,
}

impl<'a> Pending<'a> {
    /// `None` if there is nothing to wait for.
    pub(super) async fn follow(
        cluster: &Cluster,
        object: Live,
        wait: Wait<'a>,
    ) -> Result<Option<Self>, ApiError> {
        let readiness = wait.judge(&object.reference, &object.state);
        if readiness == Readiness::Ready || binds_on_first_use(cluster, &object).await? {
            return Ok(None);
        }
        let labels = wait.labels;
        let cache = match labels {
            Some(_) => {
                cluster.shared_cache(&object.resource, object.reference.namespace.as_deref(), labels).await
            }
            None => cluster.own_cache(&object.resource, &object.reference).await,
        };
        let mut pending = Self {
            object,
            readiness,
            stall: None,
            stalled_since: Instant::now(),
            wait,
            cache,
            seen: String::new(),
        };
        // A watch of its own began after the write, so what it lacks is already gone.
        if labels.is_none() && !pending.is_in_cache() {
            pending.ask_server(cluster).await?;
        }
        Ok(Some(pending))
    }

    pub(super) fn reason(&self) -> &str {
        match (&self.stall, &self.readiness) {
            (_, Readiness::Failed(reason)) | (None, Readiness::Waiting(reason)) => reason,
            (Some(stall), _) => &stall.reason,
            (None, Readiness::Ready) => "it is ready",
        }
    }

    pub(super) fn runs_pods(&self) -> bool {
        pods::runs_pods(&self.object.reference)
    }

    pub(super) async fn changed(&mut self) {
        match &mut self.cache {
            Some(cache) => cache.changed().await,
            None => std::future::pending().await,
        }
    }

    /// Takes the latest state from the watch.
    pub(super) fn catch_up(&mut self) {
        let Some(cache) = &self.cache else { return };
        let (reference, own_uid) = (&self.object.reference, uid(&self.object.state));
        let present = cache
            .get(reference.namespace.as_deref(), &reference.name)
            .filter(|snapshot| snapshot.uid() == own_uid);
        if let Some(snapshot) = present.or_else(|| cache.departed(own_uid))
            && snapshot.resource_version() != self.seen
        {
            snapshot.resource_version().clone_into(&mut self.seen);
            self.update(snapshot.json());
        }
    }

    /// Looks at the pods behind the object. Asks the server for the object itself only if no watch shows it.
    pub(super) async fn inspect(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        if !self.is_in_cache() {
            self.ask_server(cluster).await?;
        }
        let stall = pods::stall_of(cluster, &self.object).await;
        if stall.as_ref().map(|stall| stall.kind) != self.stall.as_ref().map(|stall| stall.kind) {
            self.stalled_since = Instant::now();
        }
        self.stall = stall;
        Ok(())
    }

    fn is_in_cache(&self) -> bool {
        let reference = &self.object.reference;
        let cache = self.cache.as_ref().filter(|cache| cache.is_current());
        let snapshot = cache.and_then(|cache| cache.get(reference.namespace.as_deref(), &reference.name));
        snapshot.is_some_and(|snapshot| snapshot.uid() == uid(&self.object.state))
    }

    async fn ask_server(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        let Live { resource, reference, state } = &self.object;
        let expires = expires(state);
        match cluster.client().get(resource, reference.namespace.as_deref(), &reference.name).await? {
            Some(state) => {
                self.object.state = Value::Null;
                self.update(state);
            }
            None => {
                self.catch_up();
                if matches!(self.readiness, Readiness::Waiting(_)) {
                    // A Job that finished and expired before the watch began leaves no trace of how it ended.
                    let ended_unseen = expires && self.seen.is_empty();
                    self.readiness = if ended_unseen {
                        Readiness::Ready
                    } else {
                        Readiness::Failed("it was deleted".to_owned())
                    };
                }
            }
        }
        Ok(())
    }

    /// A watch may still show the object as it was before the write.
    fn update(&mut self, state: Value) {
        if number(&state["metadata"]["generation"]) >= number(&self.object.state["metadata"]["generation"]) {
            self.readiness = self.wait.judge(&self.object.reference, &state);
            self.object.state = state;
        }
    }
}

/// Such a claim stays pending until a pod uses it, and then that pod is what to wait for.
async fn binds_on_first_use(cluster: &Cluster, object: &Live) -> Result<bool, ApiError> {
    let class = object.state["spec"]["storageClassName"].as_str().filter(|class| !class.is_empty());
    let Some(class) = class.filter(|_| object.reference.is("", "PersistentVolumeClaim")) else {
        return Ok(false);
    };
    match cluster.client().get(&kinds::storage_classes(), None, class).await {
        Ok(class) => Ok(class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")),
        // With rights to namespaces only there is no telling, and a wait that may never end is the worse guess.
        Err(error) if error.is_forbidden() => Ok(true),
        Err(error) => Err(error),
    }
}

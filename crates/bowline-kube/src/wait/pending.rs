//! One object that is not ready yet, and the watch that brings its news.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::Wait;
use super::pods::{self, Source};
use crate::cache::WatchCache;
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{explanation, number, text, uid};
use crate::kinds;
use crate::object::{Live, expires};
use crate::readiness::Readiness;
use crate::readiness::stall::Stall;

/// The reasons of the events in which the Job controller tells of a failure.
const JOB_FAILURES: [&str; 3] = ["BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy"];

pub(super) struct Pending<'a> {
    pub object: Live,
    pub readiness: Readiness,
    pub stall: Option<Stall>,
    pub stalled_since: Instant,
    wait: Wait<'a>,
    /// An error if the watch was failing when the wait began.
    cache: Result<WatchCache, Arc<ApiError>>,
    /// The version of the last snapshot taken from the watch cache.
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

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.readiness, Readiness::Failed(_))
    }

    pub(super) fn is_past_grace(&self) -> bool {
        let grace = self.stall.as_ref().map(|stall| stall.kind.grace(self.wait.grace));
        self.readiness != Readiness::Ready && grace.is_some_and(|grace| self.stalled_since.elapsed() >= grace)
    }

    pub(super) fn runs_pods(&self) -> bool {
        pods::runs_pods(&self.object.reference)
    }

    pub(super) async fn changed(&mut self) {
        match &mut self.cache {
            Ok(cache) => cache.changed().await,
            Err(_) => std::future::pending().await,
        }
    }

    /// Takes the latest state from the watch.
    pub(super) fn catch_up(&mut self) {
        let Ok(cache) = &self.cache else { return };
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
        if let Some(failure) = self.watch_failure() {
            cluster.report_watch_failure(&self.object.resource, &failure);
        }
        if !self.is_in_cache() {
            self.ask_server(cluster).await?;
        }
        self.note_stall(pods::stall_of(cluster, &self.object, Source::Watch).await);
        Ok(())
    }

    /// Reads the object from the server, and its pods too if they seemed to be in trouble.
    pub(super) async fn read_afresh(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        self.ask_server(cluster).await?;
        if self.stall.is_some() {
            self.note_stall(pods::stall_of(cluster, &self.object, Source::Server).await);
        }
        Ok(())
    }

    fn watch_failure(&self) -> Option<Arc<ApiError>> {
        self.cache.as_ref().map_or_else(|failure| Some(failure.clone()), WatchCache::failure)
    }

    fn note_stall(&mut self, stall: Option<Stall>) {
        if stall.as_ref().map(|stall| stall.kind) != self.stall.as_ref().map(|stall| stall.kind) {
            self.stalled_since = Instant::now();
        }
        self.stall = stall;
    }

    fn is_in_cache(&self) -> bool {
        let reference = &self.object.reference;
        let cache = self.cache.as_ref().ok().filter(|cache| cache.is_current());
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
                    self.readiness = if expires { self.end_of_expired_job(cluster).await } else { deleted() };
                }
            }
        }
        Ok(())
    }

    /// How a Job with a TTL ended, which is gone and was not seen to finish. Its events outlast it.
    async fn end_of_expired_job(&self, cluster: &Cluster) -> Readiness {
        let events = pods::events_of(cluster, &self.object.reference, &self.object.state).await;
        if let Some(failure) = events.iter().find(|event| JOB_FAILURES.contains(&text(&event["reason"]))) {
            return Readiness::Failed(explanation(failure));
        }
        let was_watched = !self.seen.is_empty() && self.watch_failure().is_none();
        if was_watched && events.iter().all(|event| event["reason"] != "Completed") {
            return deleted();
        }
        Readiness::Ready
    }

    /// A watch may still show the object as it was before the write.
    fn update(&mut self, state: Value) {
        if number(&state["metadata"]["generation"]) >= number(&self.object.state["metadata"]["generation"]) {
            self.readiness = self.wait.judge(&self.object.reference, &state);
            self.object.state = state;
        }
    }
}

fn deleted() -> Readiness {
    Readiness::Failed("it was deleted".to_owned())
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

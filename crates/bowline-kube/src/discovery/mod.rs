//! Asking a cluster what it serves: once, and again only when an answer may have aged.

mod catalog;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bowline_core::sync::locked;
use futures::future::{join_all, try_join};
use serde_json::Value;
use tokio::time::Instant;

pub use self::catalog::{Catalog, served_by};
use crate::client::{Client, Request};
use crate::error::ApiError;
use crate::json::{items, text};
use crate::resource::Resource;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
/// How long one group version may take before it counts as unavailable.
const GROUP_RETRY_BUDGET: Duration = Duration::from_secs(5);

pub(crate) struct Discovery {
    state: Mutex<State>,
    /// When the last fetch began. Holding it makes concurrent callers share one fetch.
    fetched_at: tokio::sync::Mutex<Instant>,
}

struct State {
    catalog: Arc<Catalog>,
    /// Kinds of CRDs that this run established. The server's discovery lags behind them.
    learnt: Vec<Learnt>,
}

struct Learnt {
    resource: Resource,
    has_status: bool,
}

impl Learnt {
    fn add_to(&self, catalog: &mut Catalog) {
        catalog.add(self.resource.clone());
        if self.has_status {
            catalog.add_status(&self.resource.api_version, &self.resource.plural);
        }
    }
}

impl Discovery {
    pub(crate) async fn new(client: &Client) -> Result<Self, ApiError> {
        let fetched_at = Instant::now().into();
        let state = State { catalog: Arc::new(fetch(client).await?), learnt: Vec::new() };
        Ok(Self { state: Mutex::new(state), fetched_at })
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.state().catalog.clone()
    }

    pub(crate) fn learn(&self, crd: &Value) {
        let mut state = self.state();
        for resource in served_by(crd) {
            let has_status = items(&crd["spec"]["versions"]).iter().any(|version| {
                resource.api_version.rsplit('/').next() == version["name"].as_str()
                    && version["subresources"]["status"].is_object()
            });
            let learnt = Learnt { resource, has_status };
            learnt.add_to(Arc::make_mut(&mut state.catalog));
            state.learnt.push(learnt);
        }
    }

    /// A catalog no older than `since`.
    pub(crate) async fn refresh(&self, client: &Client, since: Instant) -> Result<Arc<Catalog>, ApiError> {
        let mut fetched_at = self.fetched_at.lock().await;
        if *fetched_at < since {
            let started = Instant::now();
            let mut catalog = fetch(client).await?;
            let mut state = self.state();
            state.learnt.iter().for_each(|learnt| learnt.add_to(&mut catalog));
            state.catalog = Arc::new(catalog);
            *fetched_at = started;
        }
        Ok(self.catalog())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}

async fn fetch(client: &Client) -> Result<Catalog, ApiError> {
    let root = |path: &str| {
        client.fetch::<Value>(
            "discover the cluster's APIs",
            Request { accept: AGGREGATED, ..Request::get(path.to_owned()) },
        )
    };
    let (core, groups) = try_join(root("/api"), root("/apis")).await?;
    let mut catalog = Catalog::default();
    catalog.add_aggregated(&core);
    catalog.add_aggregated(&groups);

    // Servers before 1.27 name only the group versions, and each has to be asked for its kinds.
    let core_versions = items(&core["versions"]).iter().map(|version| ("api", text(version)));
    let group_versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let versions: Vec<_> =
        core_versions.chain(group_versions.map(|version| ("apis", text(&version["groupVersion"])))).collect();
    let client = client.with_retry_budget(GROUP_RETRY_BUDGET).with_reply_timeout(GROUP_RETRY_BUDGET);
    let requests = versions.iter().map(|(root, version)| Request::get(format!("/{root}/{version}")));
    let lists = join_all(
        requests.map(|request| client.fetch::<Value>("discover an API", request)).collect::<Vec<_>>(),
    )
    .await;
    for ((_, version), list) in versions.into_iter().zip(lists) {
        match list {
            Ok(list) => catalog.add_resource_list(version, &list),
            Err(_) => catalog.add_unavailable(version.to_owned()),
        }
    }
    Ok(catalog)
}

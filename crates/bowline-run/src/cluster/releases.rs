//! Listing the records of all of a cluster's releases at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::{ApiError, Client, Cluster, Collection, Reach, Resource, Snapshot};
use bowline_net::OnceMap;
use futures::future::try_join;

use bowline_kube::kinds;

/// Proxies limit the length of a URL. Past this, the records of other stacks are listed too.
const MAX_NAME_LIST_BYTES: usize = 2500;

/// The records of one release. Most are superseded, and of those only the number is needed.
#[derive(Clone, Default)]
pub(crate) struct Found {
    pub active: Vec<Snapshot>,
    pub superseded: Vec<u32>,
}

/// By namespace and name.
type Releases = HashMap<(String, String), Found>;

pub(crate) struct ReleaseListing {
    driver: StorageDriver,
    names: BTreeSet<String>,
    name_selector: String,
    /// By namespace, with `None` for the whole cluster.
    listings: OnceMap<Option<String>, Arc<Releases>, ApiError>,
}

impl ReleaseListing {
    pub(crate) fn new(driver: StorageDriver, names: &BTreeSet<String>) -> Self {
        let list = names.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let name_selector =
            if list.len() <= MAX_NAME_LIST_BYTES { format!(",name in ({list})") } else { String::new() };
        Self { driver, names: names.clone(), name_selector, listings: OnceMap::default() }
    }

    /// A release that has left the stack is in no list.
    pub(crate) fn covers(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The kind of object that holds a record.
    pub(crate) fn resource(&self) -> Resource {
        self.driver.resource()
    }

    pub(crate) fn driver(&self) -> StorageDriver {
        self.driver
    }

    pub(crate) async fn find(
        &self,
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Found, ApiError> {
        if cluster.reach() == Reach::Cluster {
            match self.find_in(cluster, None, namespace, name).await {
                Err(error) if error.is_forbidden() => {}
                result => return result,
            }
        }
        self.find_in(cluster, Some(namespace), namespace, name).await
    }

    async fn find_in(
        &self,
        cluster: &Cluster,
        scope: Option<&str>,
        namespace: &str,
        name: &str,
    ) -> Result<Found, ApiError> {
        let listing =
            async { list(cluster.client(), self.driver, scope, &self.name_selector).await.map(Arc::new) };
        let releases = self.listings.get(scope.map(str::to_owned), listing).await?;
        Ok(releases.get(&(namespace.to_owned(), name.to_owned())).cloned().unwrap_or_default())
    }
}

/// `name_selector` is empty or starts with a comma.
pub(crate) async fn list(
    client: &Client,
    driver: StorageDriver,
    namespace: Option<&str>,
    name_selector: &str,
) -> Result<Releases, ApiError> {
    let with_status = |test| {
        Collection::new(&driver.resource(), namespace)
            .with_labels(format!("owner=helm,status{test}superseded{name_selector}"))
    };
    let (active, superseded) =
        try_join(client.list(&with_status("!=")), client.list_metadata(&with_status("="))).await?;
    let mut releases = Releases::new();
    for (object, is_active) in active
        .items
        .into_iter()
        .map(|object| (object, true))
        .chain(superseded.items.into_iter().map(|object| (object, false)))
    {
        let Some((name, revision)) = parse_name(object.name()) else { continue };
        let found =
            releases.entry((object.namespace().unwrap_or_default().to_owned(), name.to_owned())).or_default();
        if is_active { found.active.push(object) } else { found.superseded.push(revision) }
    }
    Ok(releases)
}

fn parse_name(object_name: &str) -> Option<(&str, u32)> {
    let (name, revision) = object_name.strip_prefix("sh.helm.release.v1.")?.rsplit_once(".v")?;
    Some((name, revision.parse().ok()?))
}

/// The kind of object that holds a release record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StorageDriver {
    Secret,
    ConfigMap,
}

impl StorageDriver {
    /// From the value of `HELM_DRIVER`.
    pub(crate) fn named(name: &str) -> Result<Self, Diagnostic> {
        match name {
            "" | "secret" | "secrets" => Ok(Self::Secret),
            "configmap" | "configmaps" => Ok(Self::ConfigMap),
            _ => Err(Diagnostic::coded(
                ErrorCode::InvalidSetting,
                format!("HELM_DRIVER is `{name}`, which bowline does not support"),
            )
            .with_hint("use `secret` or `configmap`")),
        }
    }

    pub(crate) fn resource(self) -> Resource {
        match self {
            Self::Secret => kinds::secrets(),
            Self::ConfigMap => kinds::config_maps(),
        }
    }
}

//! Listing the records of all of a cluster's releases at once, without reading those of other stacks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::label;
use bowline_kube::{ApiError, Client, Cluster, Collection, Reach, Resource, Snapshot, kinds};
use bowline_net::OnceMap;
use futures::future::{try_join, try_join_all};

use super::labels::STACK_LABEL;

/// Proxies limit the length of a URL.
const MAX_SELECTOR_BYTES: usize = 2500;
const ACTIVE: &str = "owner=helm,status!=superseded";

/// The records of one release. Most are superseded, and of those only the number is needed.
#[derive(Clone, Default)]
pub(crate) struct Found {
    pub active: Vec<Snapshot>,
    pub superseded: Vec<u32>,
    /// The names of active records of which only the metadata has been listed.
    unread: BTreeSet<String>,
}

/// A namespace and a name.
type ReleaseKey = (String, String);
type Releases = HashMap<ReleaseKey, Found>;

pub(crate) struct ReleaseListing {
    driver: StorageDriver,
    /// The stack's nodes in this cluster.
    nodes: BTreeSet<ReleaseKey>,
    names: BTreeSet<String>,
    /// Empty if the names are too many.
    name_selector: String,
    /// The value of [`STACK_LABEL`] on the stack's records, if it has one.
    mark: Option<String>,
    /// By namespace, with `None` for the whole cluster.
    listings: OnceMap<Option<String>, Arc<Releases>, ApiError>,
}

impl ReleaseListing {
    pub(crate) fn new(driver: StorageDriver, nodes: &BTreeSet<ReleaseKey>, mark: Option<String>) -> Self {
        let names: BTreeSet<String> = nodes.iter().map(|(_, name)| name.clone()).collect();
        let list = names.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let name_selector =
            if list.len() <= MAX_SELECTOR_BYTES { format!(",name in ({list})") } else { String::new() };
        Self { driver, nodes: nodes.clone(), names, name_selector, mark, listings: OnceMap::default() }
    }

    /// A listing of its own for other nodes of the same stack.
    pub(crate) fn of_others(&self, nodes: &BTreeSet<ReleaseKey>) -> Self {
        Self::new(self.driver, nodes, self.mark.clone())
    }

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
            match self.find_in(cluster.client(), None, namespace, name).await {
                Err(error) if error.is_forbidden() => {}
                result => return result,
            }
        }
        self.find_in(cluster.client(), Some(namespace), namespace, name).await
    }

    async fn find_in(
        &self,
        client: &Client,
        scope: Option<&str>,
        namespace: &str,
        name: &str,
    ) -> Result<Found, ApiError> {
        let listing = async {
            let releases = if scope.is_some() && !self.name_selector.is_empty() {
                list(client, self.driver, scope, &self.name_selector).await?
            } else {
                self.list_among_others(client, scope).await?
            };
            Ok(Arc::new(releases))
        };
        let releases = self.listings.get(scope.map(str::to_owned), listing).await?;
        let mut found = releases.get(&(namespace.to_owned(), name.to_owned())).cloned().unwrap_or_default();
        let resource = self.resource();
        let reads: Vec<_> =
            found.unread.iter().map(|record| client.get_snapshot(&resource, namespace, record)).collect();
        let read = try_join_all(reads).await?;
        found.active.extend(read.into_iter().flatten());
        Ok(found)
    }

    /// For a scope in which names alone do not select the stack's records. Of other records it lists the metadata.
    async fn list_among_others(&self, client: &Client, scope: Option<&str>) -> Result<Releases, ApiError> {
        let selecting = |labels: &str| {
            Collection::new(&self.resource(), scope).with_labels(format!("{labels}{}", self.name_selector))
        };
        let marked = async {
            let Some(mark) = &self.mark else { return Ok(Vec::new()) };
            Ok(client.list(&selecting(&format!("{ACTIVE},{STACK_LABEL}={mark}"))).await?.items)
        };
        let (all, marked) = try_join(client.list_metadata(&selecting("owner=helm")), marked).await?;
        let mut releases = Releases::new();
        for object in &all.items {
            let Some((found, revision)) = entry(&mut releases, object) else { continue };
            if label(&object.json(), "status") == Some("superseded") {
                found.superseded.push(revision);
            } else {
                found.unread.insert(object.name().to_owned());
            }
        }
        add_active(&mut releases, marked);
        // Helm's own records have no mark, nor have those of a stack without a name.
        if let Some(foreign) = self.foreign_namespaces(&releases) {
            let unmarked = self
                .mark
                .iter()
                .fold(ACTIVE.to_owned(), |labels, mark| format!("{labels},{STACK_LABEL}!={mark}"));
            let rest = selecting(&unmarked).outside(foreign);
            add_active(&mut releases, client.list(&rest).await?.items);
        }
        Ok(releases)
    }

    /// The namespaces to leave out of one list that has all of the stack's unread records, and no others. `None` if
    /// there is nothing to read, or no such list: each record is then read by its name.
    fn foreign_namespaces<'a>(&self, releases: &'a Releases) -> Option<BTreeSet<&'a str>> {
        let unread = releases.iter().filter(|(_, found)| !found.unread.is_empty()).map(|(key, _)| key);
        let (own, foreign): (Vec<_>, Vec<_>) = unread.partition(|key| self.nodes.contains(*key));
        let foreign: BTreeSet<&str> = foreign.into_iter().map(|(namespace, _)| namespace.as_str()).collect();
        let bytes: usize =
            foreign.iter().map(|namespace| "metadata.namespace!=,".len() + namespace.len()).sum();
        let are_apart = own.iter().all(|(namespace, _)| !foreign.contains(namespace.as_str()));
        (!own.is_empty() && are_apart && bytes <= MAX_SELECTOR_BYTES).then_some(foreign)
    }
}

/// `name_selector` starts with a comma.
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
    add_active(&mut releases, active.items);
    for object in &superseded.items {
        if let Some((found, revision)) = entry(&mut releases, object) {
            found.superseded.push(revision);
        }
    }
    Ok(releases)
}

fn add_active(releases: &mut Releases, objects: Vec<Snapshot>) {
    for object in objects {
        if let Some((found, _)) = entry(releases, &object) {
            found.unread.remove(object.name());
            found.active.push(object);
        }
    }
}

/// The release that a record belongs to, and the record's revision.
fn entry<'a>(releases: &'a mut Releases, record: &Snapshot) -> Option<(&'a mut Found, u32)> {
    let (name, revision) = parse_name(record.name())?;
    let key = (record.namespace().unwrap_or_default().to_owned(), name.to_owned());
    Some((releases.entry(key).or_default(), revision))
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

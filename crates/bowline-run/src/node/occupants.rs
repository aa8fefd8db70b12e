//! What deleting a Namespace or a CRD would take along, once the node's own objects are gone.

use std::collections::{HashMap, HashSet};

use bowline_core::ObjectRef;
use bowline_kube::change::is_kept;
use bowline_kube::json::{is_terminating, items, text, uid};
use bowline_kube::object::{Live, is_hook};
use bowline_kube::{ApiError, Collection, Resource, kinds, served_by};
use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::node_context::NodeContext;
use crate::store::inventory::secrets::is_record_of;

/// They describe other objects, or come and go with them.
const TRANSIENT_KINDS: [&str; 5] = ["Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics"];
/// What a cluster puts into every namespace.
const FURNITURE: [(&str, &str); 3] =
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"), ("ConfigMap", "istio-ca-root-cert")];
const MAX_OWNER_DEPTH: usize = 8;

/// An object that would stay if `container` did. Those that `will_go`, and their dependents, do not count.
pub(crate) async fn first_occupant(
    cx: &NodeContext<'_>,
    container: &Live,
    will_go: &(dyn Fn(&Value) -> bool + Sync),
) -> Result<Option<ObjectRef>, ApiError> {
    let (resources, namespace) = if container.reference.is("", "Namespace") {
        (namespaced_kinds(cx).await?, Some(container.reference.name.as_str()))
    } else {
        // The catalog has a kind's preferred version first, which spares a warning about an old one.
        let (catalog, versions) = (cx.cluster.catalog(), served_by(&container.state));
        let known = versions.iter().flat_map(|version| catalog.of_kind(&version.kind));
        (known.filter(|known| versions.contains(known)).chain(&versions).take(1).cloned().collect(), None)
    };
    let lists: Vec<_> = resources.iter().map(|resource| list(cx, resource, namespace)).collect();
    let mut owners = Owners::new(cx);
    for Live { reference, state, .. } in try_join_all(lists).await?.into_iter().flatten() {
        let is_expected =
            FURNITURE.contains(&(&reference.kind, &reference.name)) || is_record_of(cx.node, &state);
        if !is_expected && !owners.is_leaving(state, reference.namespace.as_deref(), will_go).await? {
            return Ok(Some(reference));
        }
    }
    Ok(None)
}

/// One version of each.
async fn namespaced_kinds(cx: &NodeContext<'_>) -> Result<Vec<Resource>, ApiError> {
    let catalog = cx.cluster.catalog_since(tokio::time::Instant::now()).await?;
    let served = catalog.apis().iter().filter_map(|api| {
        let (api_version, kind) = api.rsplit_once('/')?;
        catalog.find(api_version, kind).filter(|found| found.namespaced && !TRANSIENT_KINDS.contains(&kind))
    });
    let mut seen = HashSet::new();
    Ok(served.filter(|&resource| seen.insert((resource.group(), &resource.kind))).cloned().collect())
}

/// Some kinds cannot be listed at all, and others not by this user. Where those may hold data, that is an error.
async fn list(
    cx: &NodeContext<'_>,
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<Vec<Live>, ApiError> {
    let holds_data =
        namespace.is_none() || [kinds::claims(), kinds::secrets()].iter().any(|it| it.kind == resource.kind);
    match cx.cluster.client().list_metadata(&Collection::new(resource, namespace)).await {
        Err(error) if matches!(error.code(), Some(404 | 405)) || (error.is_forbidden() && !holds_data) => {
            Ok(Vec::new())
        }
        listing => Ok(listing?.items.iter().map(|item| Live::listed(resource, item)).collect()),
    }
}

/// Follows owner references, and reads each owner once.
pub(crate) struct Owners<'a> {
    cx: &'a NodeContext<'a>,
    /// By uid. `None` for one that is gone.
    read: HashMap<String, Option<Value>>,
}

/// What a chart's hook has left is nobody's, and holds nothing, unless it is a claim or asks to be kept.
fn is_spent_hook(object: &Value) -> bool {
    is_hook(object) && object["kind"] != "PersistentVolumeClaim" && !is_kept(object)
}

impl<'a> Owners<'a> {
    pub(crate) fn new(cx: &'a NodeContext<'a>) -> Self {
        Self { cx, read: HashMap::new() }
    }

    /// Whether the object is being deleted, the garbage collector is about to come for it, or a hook has left it.
    pub(crate) async fn is_leaving(
        &mut self,
        object: Value,
        namespace: Option<&str>,
        will_go: &(dyn Fn(&Value) -> bool + Sync),
    ) -> Result<bool, ApiError> {
        let mut generation = vec![object];
        for _ in 0..MAX_OWNER_DEPTH {
            let mut owners = Vec::new();
            for object in generation
                .iter()
                .filter(|object| !is_terminating(object) && !is_spent_hook(object) && !will_go(object))
            {
                let references = items(&object["metadata"]["ownerReferences"]);
                if references.is_empty() {
                    return Ok(false);
                }
                for reference in references {
                    owners.extend(self.find(reference, namespace).await?);
                }
            }
            generation = owners;
        }
        Ok(generation.is_empty())
    }

    async fn find(&mut self, reference: &Value, namespace: Option<&str>) -> Result<Option<Value>, ApiError> {
        let [api_version, kind, name, id] =
            ["apiVersion", "kind", "name", "uid"].map(|key| text(&reference[key]));
        if let Some(known) = self.read.get(id) {
            return Ok(known.clone());
        }
        let cluster = &self.cx.cluster;
        let Some(resource) = cluster.catalog().find_successor(api_version, kind).cloned() else {
            return Ok(None);
        };
        let owner = cluster.client().get(&resource, namespace, name).await?.filter(|owner| uid(owner) == id);
        self.read.insert(id.to_owned(), owner.clone());
        Ok(owner)
    }
}

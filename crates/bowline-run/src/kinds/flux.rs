//! Telling that Flux has taken a node over. Its record keeps the stack's mark, since Helm copies labels.

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::Collection;
use bowline_kube::json::{label, text};
use bowline_stack::Node;
use serde_json::Value;

use crate::cluster::node_context::NodeContext;
use crate::kinds;

const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";
pub(crate) const KUSTOMIZATION_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
/// Flux's controllers put one of these on each object that they apply.
const LABELS: [&str; 2] = ["helm.toolkit.fluxcd.io/name", KUSTOMIZATION_LABEL];

/// `objects` are the node's, and `releases` all the HelmReleases of its cluster.
pub(crate) fn manages(node: &Node, objects: &[Value], releases: &[Value]) -> bool {
    let is_labelled = |object: &Value| LABELS.iter().any(|name| label(object, name).is_some());
    let stores_it = |release: &Value| {
        let target = ReleaseTarget::of(release);
        target.storage_namespace == node.namespace && target.name == node.name
    };
    objects.iter().any(is_labelled)
        || (kinds::of(node).owner().is_release() && releases.iter().any(stores_it))
}

/// Whether one of the HelmReleases has the objects of this release, wherever it keeps its records.
pub(crate) fn deploys(node: &Node, releases: &[Value]) -> bool {
    releases.iter().any(|release| ReleaseTarget::of(release).deploys(node))
}

pub(crate) fn is_helm_release(object: &ObjectRef) -> bool {
    object.is(HELM_GROUP, "HelmRelease")
}

/// Empty if the cluster has no Flux, or the user may not look; the labels still tell once Flux has applied.
pub(crate) async fn helm_releases(cx: &NodeContext<'_>) -> Result<Vec<Value>, Diagnostic> {
    let catalog = cx.cluster.catalog();
    let Some(resource) = catalog.of_kind("HelmRelease").iter().find(|kind| kind.group() == HELM_GROUP) else {
        return Ok(Vec::new());
    };
    match cx.cluster.client().list(&Collection::new(resource, None)).await {
        Err(error) if error.is_forbidden() => Ok(Vec::new()),
        listing => Ok(listing?.items.iter().map(|item| item.json()).collect()),
    }
}

/// The Helm release that a HelmRelease stands for.
pub(crate) struct ReleaseTarget<'a> {
    pub name: String,
    /// That of its objects.
    pub namespace: &'a str,
    /// That of its records.
    pub storage_namespace: &'a str,
}

impl<'a> ReleaseTarget<'a> {
    pub(crate) fn of(release: &'a Value) -> Self {
        let metadata = &release["metadata"];
        Self::new(text(&metadata["namespace"]), text(&metadata["name"]), &release["spec"])
    }

    /// From the HelmRelease's own namespace, name and spec.
    pub(crate) fn new(namespace: &'a str, name: &str, spec: &'a Value) -> Self {
        let given = |key: &str| spec[key].as_str().filter(|value| !value.is_empty());
        let name = match (given("releaseName"), given("targetNamespace")) {
            (Some(name), _) => name.to_owned(),
            (None, Some(target)) => format!("{target}-{name}"),
            (None, None) => name.to_owned(),
        };
        Self {
            name,
            namespace: given("targetNamespace").unwrap_or(namespace),
            storage_namespace: given("storageNamespace").unwrap_or(namespace),
        }
    }

    pub(crate) fn deploys(&self, node: &Node) -> bool {
        self.namespace == node.namespace && self.name == node.name
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_helm_release_names_its_records_as_flux_does() {
        let stored = |spec| {
            let release = json!({"metadata": {"name": "api", "namespace": "flux"}, "spec": spec});
            let ReleaseTarget { storage_namespace, name, .. } = ReleaseTarget::of(&release);
            format!("{storage_namespace}/{name}")
        };
        assert_eq!(stored(json!({})), "flux/api");
        assert_eq!(stored(json!({"targetNamespace": "shop"})), "flux/shop-api");
        assert_eq!(
            stored(json!({"targetNamespace": "shop", "storageNamespace": "shop", "releaseName": "a"})),
            "shop/a"
        );
    }
}

//! The kinds that a cluster serves.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::json::{items, text};
use crate::resource::Resource;

/// Kinds that once lived in the `extensions` group, with the group that holds the same objects now.
const MOVED_FROM_EXTENSIONS: [(&str, &str); 5] = [
    ("Deployment", "apps"),
    ("DaemonSet", "apps"),
    ("ReplicaSet", "apps"),
    ("Ingress", "networking.k8s.io"),
    ("NetworkPolicy", "networking.k8s.io"),
];

/// Kubernetes' own groups that have a dot in their name, and kinds with a status. Other groups under `k8s.io` are CRDs.
const BUILT_IN_GROUPS: [&str; 10] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// By kind. Within a group, the preferred version comes first.
    resources: BTreeMap<String, Vec<Resource>>,
    /// `group/version` and `group/version/Kind`, as a chart's `.Capabilities` names them.
    apis: Vec<String>,
    known_apis: HashSet<String>,
    unavailable: Vec<String>,
    /// `group/version/plural` of each resource that has a status subresource.
    with_status: HashSet<String>,
}

impl Catalog {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.of_kind(kind).iter().find(|resource| resource.api_version == api_version)
    }

    /// Where the objects of a kind are served now, even if `api_version` no longer is.
    pub fn find_successor(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let group = bowline_core::object::group_of(api_version);
        let moved = MOVED_FROM_EXTENSIONS.iter().find(|moved| group == "extensions" && moved.0 == kind);
        let group = moved.map_or(group, |moved| moved.1);
        self.find(api_version, kind)
            .or_else(|| self.of_kind(kind).iter().find(|resource| resource.group() == group))
    }

    pub fn of_kind(&self, kind: &str) -> &[Resource] {
        self.resources.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn has_api(&self, api: &str) -> bool {
        self.known_apis.contains(api)
    }

    pub fn apis(&self) -> &[String] {
        &self.apis
    }

    /// Whether the group version is registered, but its server did not answer.
    pub(crate) fn is_unavailable(&self, api_version: &str) -> bool {
        self.unavailable.iter().any(|unavailable| unavailable == api_version)
    }

    /// Whether it is a custom resource whose CRD has a status subresource.
    pub(crate) fn has_custom_status(&self, resource: &Resource) -> bool {
        let group = resource.group();
        group.contains('.')
            && !BUILT_IN_GROUPS.contains(&group)
            && self.with_status.contains(&format!("{}/{}", resource.api_version, resource.plural))
    }

    pub(super) fn add_status(&mut self, api_version: &str, plural: &str) {
        self.with_status.insert(format!("{api_version}/{plural}"));
    }

    pub(crate) fn add(&mut self, resource: Resource) {
        self.add_api(resource.api_version.clone());
        self.add_api(format!("{}/{}", resource.api_version, resource.kind));
        let versions = self.resources.entry(resource.kind.clone()).or_default();
        if !versions.iter().any(|known| known.api_version == resource.api_version) {
            versions.push(resource);
        }
    }

    fn add_api(&mut self, api: String) {
        if self.known_apis.insert(api.clone()) {
            self.apis.push(api);
        }
    }

    pub(super) fn add_unavailable(&mut self, api_version: String) {
        self.unavailable.push(api_version);
    }

    /// Takes in an `APIGroupDiscoveryList`.
    pub(super) fn add_aggregated(&mut self, list: &Value) {
        for group in items(&list["items"]) {
            for version in items(&group["versions"]) {
                let api_version = api_version(text(&group["metadata"]["name"]), text(&version["version"]));
                if version["freshness"] == "Stale" {
                    self.add_unavailable(api_version);
                    continue;
                }
                self.add_api(api_version.clone());
                for entry in items(&version["resources"]) {
                    let kind = text(&entry["responseKind"]["kind"]);
                    self.add_entry(
                        &api_version,
                        kind,
                        text(&entry["resource"]),
                        entry["scope"] == "Namespaced",
                    );
                    for subresource in items(&entry["subresources"]) {
                        self.add_subresource(&api_version, text(&subresource["responseKind"]["kind"]));
                        if subresource["subresource"] == "status" {
                            self.add_status(&api_version, text(&entry["resource"]));
                        }
                    }
                }
            }
        }
    }

    /// Takes in the `APIResourceList` of one group version.
    pub(super) fn add_resource_list(&mut self, api_version: &str, list: &Value) {
        self.add_api(api_version.to_owned());
        for entry in items(&list["resources"]) {
            if let Some(plural) = text(&entry["name"]).strip_suffix("/status") {
                self.add_status(api_version, plural);
            }
            match (text(&entry["kind"]), text(&entry["name"])) {
                (kind, name) if name.contains('/') => self.add_subresource(api_version, kind),
                (kind, name) => self.add_entry(api_version, kind, name, entry["namespaced"] == true),
            }
        }
    }

    fn add_entry(&mut self, api_version: &str, kind: &str, plural: &str, namespaced: bool) {
        if !kind.is_empty() {
            self.add(Resource { namespaced, ..Resource::namespaced(api_version, kind, plural) });
        }
    }

    fn add_subresource(&mut self, api_version: &str, kind: &str) {
        if !kind.is_empty() {
            self.add_api(format!("{api_version}/{kind}"));
        }
    }
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// What a CustomResourceDefinition serves once it is established.
pub fn served_by(crd: &Value) -> Vec<Resource> {
    let spec = &crd["spec"];
    let (kind, plural) = (text(&spec["names"]["kind"]), text(&spec["names"]["plural"]));
    items(&spec["versions"])
        .iter()
        .filter(|version| version["served"] == true)
        .map(|version| Resource {
            namespaced: spec["scope"] == "Namespaced",
            ..Resource::namespaced(&api_version(text(&spec["group"]), text(&version["name"])), kind, plural)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_removed_api_leads_to_the_one_that_serves_its_objects() {
        let mut catalog = Catalog::default();
        catalog.add(Resource::namespaced("networking.k8s.io/v1", "Ingress", "ingresses"));
        catalog.add(Resource::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"));
        let successor = |api_version, kind| {
            catalog.find_successor(api_version, kind).map(|found| found.api_version.as_str())
        };
        assert_eq!(successor("extensions/v1beta1", "Ingress"), Some("networking.k8s.io/v1"));
        assert_eq!(successor("policy/v1beta1", "PodDisruptionBudget"), Some("policy/v1"));
        assert_eq!(successor("example.com/v1", "Ingress"), None);
    }

    #[test]
    fn only_a_custom_resource_with_the_subresource_has_a_custom_status() {
        let mut catalog = Catalog::default();
        let list = json!({"resources": [{"name": "things/status"}, {"name": "others/scale"}]});
        for (api_version, expected) in [
            ("example.com/v1", true),
            ("gateway.networking.k8s.io/v1", true),
            ("networking.k8s.io/v1", false),
            ("apps/v1", false),
        ] {
            catalog.add_resource_list(api_version, &list);
            let has = |plural| catalog.has_custom_status(&Resource::namespaced(api_version, "Thing", plural));
            assert_eq!([has("things"), has("others")], [expected, false], "{api_version}");
        }
    }

    #[test]
    fn both_forms_of_discovery_give_the_same_apis() {
        let (mut aggregated, mut legacy) = (Catalog::default(), Catalog::default());
        aggregated.add_aggregated(&json!({"items": [{"metadata": {"name": "apps"}, "versions": [
            {"version": "v1", "resources": [{"resource": "deployments", "scope": "Namespaced",
                "responseKind": {"kind": "Deployment"}, "subresources": [{"responseKind": {"kind": "Scale"}}]}]},
            {"version": "v2", "freshness": "Stale"}]}]}));
        legacy.add_resource_list("apps/v1", &json!({"resources": [
            {"name": "deployments", "kind": "Deployment", "namespaced": true}, {"name": "deployments/scale", "kind": "Scale"}]}));
        assert_eq!(aggregated.apis(), ["apps/v1", "apps/v1/Deployment", "apps/v1/Scale"]);
        assert_eq!(legacy.apis(), aggregated.apis());
        assert_eq!(legacy.find("apps/v1", "Deployment"), aggregated.find("apps/v1", "Deployment"));
        assert!(aggregated.is_unavailable("apps/v2"));
    }
}

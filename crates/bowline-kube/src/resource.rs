//! Kinds as the API serves them, and the paths of their objects.

use std::fmt;

use bowline_core::ObjectRef;
use bowline_core::object::group_of;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Text as one segment of a path or one value of a query.
pub(crate) fn escaped(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// One version of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn namespaced(api_version: &str, kind: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            namespaced: true,
        }
    }

    pub fn cluster_scoped(api_version: &str, kind: &str, plural: &str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, kind, plural) }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether the kind is Kubernetes' own, going by its group. The Gateway API and snapshots pass for such.
    pub(crate) fn is_built_in(&self) -> bool {
        !self.group().contains('.') || self.group().ends_with(".k8s.io")
    }

    /// The namespace is dropped for a cluster-scoped kind.
    pub fn reference(&self, namespace: Option<&str>, name: &str) -> ObjectRef {
        ObjectRef::new(self.group(), &self.kind, namespace.filter(|_| self.namespaced), name)
    }

    pub(crate) fn collection_path(&self, namespace: Option<&str>) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => {
                format!("/{root}/{}/namespaces/{}/{}", self.api_version, escaped(namespace), self.plural)
            }
            None => format!("/{root}/{}/{}", self.api_version, self.plural),
        }
    }

    pub(crate) fn object_path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), escaped(name))
    }
}

/// The objects of one kind that a list or a watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub(crate) resource: Resource,
    pub(crate) namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
}

impl Collection {
    /// With no namespace, those of the whole cluster.
    pub fn new(resource: &Resource, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced).map(str::to_owned);
        Self { resource: resource.clone(), namespace, labels: None, fields: None }
    }

    pub fn with_labels(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    pub fn with_field(self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { fields: Some(format!("{field}={value}")), ..self }
    }

    /// Leaves out the objects in these namespaces.
    pub fn outside<'a>(self, namespaces: impl IntoIterator<Item = &'a str>) -> Self {
        let tests = namespaces.into_iter().map(|namespace| format!("metadata.namespace!={namespace}"));
        Self {
            fields: self.fields.into_iter().chain(tests).reduce(|all, test| format!("{all},{test}")),
            ..self
        }
    }

    /// `query` is not empty, and is already escaped.
    pub(crate) fn path(&self, query: &str) -> String {
        let mut path = format!("{}?{query}", self.resource.collection_path(self.namespace.as_deref()));
        for (name, selector) in [("labelSelector", &self.labels), ("fieldSelector", &self.fields)] {
            if let Some(selector) = selector {
                path.push_str(&format!("&{name}={}", escaped(selector)));
            }
        }
        path
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.plural)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_paths_and_selectors() {
        let roles = Resource::namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");
        assert_eq!(
            roles.object_path(Some("a"), "x/../y?z"),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/x%2F..%2Fy%3Fz"
        );
        let nodes = Resource::cluster_scoped("v1", "Node", "nodes");
        assert_eq!(
            Collection::new(&nodes, Some("a")).with_field("metadata.name", "a,b").path("limit=1"),
            "/api/v1/nodes?limit=1&fieldSelector=metadata.name%3Da%5C%2Cb"
        );
    }
}

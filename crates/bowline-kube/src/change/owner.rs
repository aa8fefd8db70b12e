//! The marks by which an object is known to belong to a node.

use bowline_core::field::FieldPath;
use serde_json::{Value, json};

use crate::json::{annotation, label, map_at};

/// One way of marking objects.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Scheme {
    /// The label that all such objects have, as a selector too. Shared watches select by it.
    selector: &'static str,
    /// The annotations that hold the owner's namespace and name.
    annotations: [&'static str; 2],
}

const HELM: Scheme = Scheme {
    selector: "app.kubernetes.io/managed-by=Helm",
    annotations: ["meta.helm.sh/release-namespace", "meta.helm.sh/release-name"],
};
/// Not `managed-by`, which manifests often set for themselves.
const INVENTORY: Scheme = Scheme {
    selector: "bowline.dev/managed=true",
    annotations: ["bowline.dev/node-namespace", "bowline.dev/node-name"],
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    scheme: &'static Scheme,
    identity: [String; 2],
}

/// As `namespace/name`.
impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.identity.join("/"))
    }
}

impl Owner {
    pub fn release(namespace: &str, name: &str) -> Self {
        Self { scheme: &HELM, identity: [namespace, name].map(str::to_owned) }
    }

    /// A node that keeps an inventory: manifests, or a composition.
    pub fn inventory(namespace: &str, name: &str) -> Self {
        Self { scheme: &INVENTORY, ..Self::release(namespace, name) }
    }

    pub fn selector(&self) -> &'static str {
        self.scheme.selector
    }

    pub fn owns(&self, live: &Value) -> bool {
        let (name, value) = self.label();
        label(live, name) == Some(value) && self.is_named_by(live)
    }

    pub fn stamp(&self, object: &mut Value) {
        self.put_label(object);
        let metadata = map_at(object, "metadata");
        for (name, value) in self.scheme.annotations.iter().zip(&self.identity) {
            map_at(metadata, "annotations")[name] = value.as_str().into();
        }
    }

    pub(super) fn put_label(&self, object: &mut Value) {
        let (name, value) = self.label();
        map_at(map_at(object, "metadata"), "labels")[name] = value.into();
    }

    /// Whether an object that the owner has on record is still its own.
    ///
    /// An old Helm set no marks, so for a release it is enough that they name nobody else. An inventory also
    /// lists what was only about to be created, and someone else may have made that since.
    pub fn retains(&self, live: &Value) -> bool {
        self.is_named_by(live) || (self.is_release() && self.other_owner(live).is_none())
    }

    /// The other node that the object's marks name, as `namespace/name`.
    pub fn other_owner(&self, live: &Value) -> Option<String> {
        let named = Self::named_by(live).next().filter(|_| !self.is_named_by(live));
        named.map(|other| other.to_string())
    }

    /// Its namespace and name.
    pub fn identity(&self) -> &[String; 2] {
        &self.identity
    }

    pub fn is_release(&self) -> bool {
        *self.scheme == HELM
    }

    /// Its namespace and name, if it is a Helm release.
    pub(super) fn into_release(self) -> Option<(String, String)> {
        self.is_release().then(|| self.identity.into())
    }

    /// The fields that [`Owner::stamp`] sets.
    pub fn marks(&self) -> Vec<FieldPath> {
        let annotations = self.scheme.annotations.map(|name| ["metadata", "annotations", name]);
        let all = annotations.into_iter().chain([["metadata", "labels", self.label().0]]);
        all.map(FieldPath::from_keys).collect()
    }

    /// Whether the field is one of the marks of any owner.
    pub(super) fn is_mark(path: &FieldPath) -> bool {
        [HELM, INVENTORY].iter().any(|scheme| match path.keys()[..] {
            ["metadata", "annotations", name] => scheme.annotations.contains(&name),
            ["metadata", "labels", name] => {
                scheme.selector.split_once('=').is_some_and(|(own, _)| own == name)
            }
            _ => false,
        })
    }

    /// Whether the annotation is one of those that name an owner.
    pub(super) fn is_named_in(annotation: &str) -> bool {
        HELM.annotations.contains(&annotation) || INVENTORY.annotations.contains(&annotation)
    }

    /// Each node that the object's marks name.
    pub fn named_by(live: &Value) -> impl Iterator<Item = Self> {
        [&HELM, &INVENTORY].into_iter().filter_map(|scheme| {
            let [namespace, name] = scheme.annotations.map(|mark| annotation(live, mark));
            Some(Self { scheme, identity: [namespace.unwrap_or_default(), name?].map(str::to_owned) })
        })
    }

    /// The annotations of a merge patch that removes every owner's name. They may be another field manager's, and
    /// would then conflict with the new ones or stay beside them.
    pub(super) fn erasure() -> Value {
        [HELM, INVENTORY]
            .iter()
            .flat_map(|scheme| scheme.annotations)
            .map(|mark| (mark, json!(null)))
            .collect()
    }

    pub(super) fn label(&self) -> (&'static str, &'static str) {
        self.scheme.selector.split_once('=').unwrap_or_default()
    }

    pub(super) fn is_named_by(&self, live: &Value) -> bool {
        self.scheme
            .annotations
            .iter()
            .zip(&self.identity)
            .all(|(mark, own)| annotation(live, mark) == Some(own))
    }
}

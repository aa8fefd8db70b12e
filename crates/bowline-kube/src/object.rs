//! An object as bowline wants it, and one as the server has it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnose, ErrorCode, ObjectRef};
use serde_json::Value;

use crate::discovery::{Catalog, served_by};
use crate::json::{annotation, items, map_at, text};
use crate::kinds::{CRD_GROUP, CRD_KIND};
use crate::resource::Resource;
use crate::snapshot::Snapshot;

/// What an object that was exported or looked up has from the server. Sent back, it fails or dates the write.
const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];
/// What a workload's controller counts in its annotations.
const COUNTERS: [(&str, &str); 2] = [
    ("Deployment", "deployment.kubernetes.io/revision"),
    ("DaemonSet", "deprecated.daemonset.template.generation"),
];

/// A document of a manifest, with its kind resolved and its namespace settled.
#[derive(Clone, Debug)]
pub struct Object {
    pub resource: Resource,
    /// The name is empty if the server is to generate one.
    pub reference: ObjectRef,
    pub body: Value,
}

/// An object in the cluster.
#[derive(Clone, Debug)]
pub struct Live {
    pub resource: Resource,
    pub reference: ObjectRef,
    pub state: Value,
}

impl Live {
    /// The server leaves the kind out of the items of a list.
    pub fn listed(resource: &Resource, item: &Snapshot) -> Self {
        let mut state = item.json();
        (state["apiVersion"], state["kind"]) =
            (resource.api_version.as_str().into(), resource.kind.as_str().into());
        Self {
            resource: resource.clone(),
            reference: resource.reference(item.namespace(), item.name()),
            state,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error("an object has no `{0}`")]
    Lacks(&'static str),
    #[error("{kind} `{name}` has no `{field}`")]
    NamedLacks { kind: String, name: String, field: &'static str },
    #[error("the cluster does not serve {kind} in {api_version}, as `{name}` needs")]
    NotServed { api_version: String, kind: String, name: String, served: Vec<String> },
    #[error("the cluster's {api_version} API is unavailable, and {kind} `{name}` needs it")]
    Unavailable { api_version: String, kind: String, name: String },
}

impl ObjectError {
    /// Whether the cluster, rather than the object, would have to change.
    pub fn awaits_api(&self) -> bool {
        matches!(self, Self::NotServed { .. } | Self::Unavailable { .. })
    }
}

impl Diagnose for ObjectError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Lacks(..) | Self::NamedLacks { .. } => ErrorCode::InvalidManifest,
            Self::NotServed { .. } | Self::Unavailable { .. } => ErrorCode::KindNotServed,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NotServed { served, .. } if !served.is_empty() => {
                Some(format!("it serves that kind in {}", served.join(", ")))
            }
            Self::NotServed { .. } => Some(
                "install its CustomResourceDefinition first, or name the node that does under `needs`"
                    .to_owned(),
            ),
            Self::Unavailable { .. } => {
                Some("`kubectl get apiservices` shows why its server does not answer".to_owned())
            }
            _ => None,
        }
    }
}

pub fn is_crd(document: &Value) -> bool {
    document["kind"] == CRD_KIND && bowline_core::object::group_of(text(&document["apiVersion"])) == CRD_GROUP
}

pub fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// Whether it is one of a chart's hooks.
pub fn is_hook(object: &Value) -> bool {
    annotation(object, "helm.sh/hook").is_some()
}

/// Whether the pod has the claim as a volume.
pub fn mounts(pod: &Live, claim: &Live) -> bool {
    let volumes = items(&pod.state["spec"]["volumes"]);
    claim.reference.namespace == pod.reference.namespace
        && volumes.iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.reference.name)
}

/// Whether it is a Job that its TTL removes once it has finished.
pub fn expires(object: &Value) -> bool {
    object["kind"] == "Job" && !object["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// The objects in a document: none for an empty one, several for a `List`.
pub fn flatten(document: Value) -> Vec<Value> {
    match document {
        Value::Object(mut list)
            if list.get("kind").is_some_and(|kind| text(kind).ends_with("List"))
                && list.contains_key("items") =>
        {
            let Some(Value::Array(mut items)) = list.remove("items") else { return Vec::new() };
            // The server prints the items of a `ConfigMapList` without their kind.
            let kind = list.get("kind").and_then(|kind| text(kind).strip_suffix("List")).unwrap_or_default();
            for item in items.iter_mut().filter_map(Value::as_object_mut) {
                let lacks = |key| item.get(key).is_none_or(|value| text(value).is_empty());
                if !kind.is_empty() && !item.is_empty() && lacks("kind") && lacks("apiVersion") {
                    item.insert("kind".to_owned(), kind.into());
                    item.insert("apiVersion".to_owned(), list.get("apiVersion").cloned().unwrap_or_default());
                }
            }
            items.into_iter().flat_map(flatten).collect()
        }
        Value::Null => Vec::new(),
        Value::Object(map) if map.is_empty() => Vec::new(),
        object => vec![object],
    }
}

/// The kinds that objects may have: the cluster's, and those of CRDs about to be applied.
pub struct Kinds<'a> {
    catalog: &'a Catalog,
    coming: Vec<Resource>,
}

impl<'a> Kinds<'a> {
    pub fn new<'d>(catalog: &'a Catalog, documents: impl IntoIterator<Item = &'d Value>) -> Self {
        Self {
            catalog,
            coming: documents.into_iter().filter(|document| is_crd(document)).flat_map(served_by).collect(),
        }
    }

    pub fn expecting(mut self, kinds: &[Resource]) -> Self {
        self.coming.extend_from_slice(kinds);
        self
    }

    /// The resource to which a document would be sent.
    pub fn resource_of(&self, document: &Value) -> Result<&Resource, ObjectError> {
        let (api_version, kind) = (text(&document["apiVersion"]), text(&document["kind"]));
        let metadata = &document["metadata"];
        let name = [&metadata["name"], &metadata["generateName"]]
            .map(text)
            .into_iter()
            .find(|name| !name.is_empty());
        let name = match (kind, name) {
            ("", _) => return Err(ObjectError::Lacks("kind")),
            (_, None) => return Err(ObjectError::Lacks("metadata.name")),
            (_, Some(name)) => name,
        };
        let coming = || {
            self.coming.iter().find(|resource| resource.api_version == api_version && resource.kind == kind)
        };
        self.catalog.find(api_version, kind).or_else(coming).ok_or_else(|| {
            let served =
                self.catalog.of_kind(kind).iter().map(|resource| resource.api_version.clone()).collect();
            let (api_version, kind, name) = (api_version.to_owned(), kind.to_owned(), name.to_owned());
            if api_version.is_empty() {
                ObjectError::NamedLacks { kind, name, field: "apiVersion" }
            } else if self.catalog.is_unavailable(&api_version) {
                ObjectError::Unavailable { api_version, kind, name }
            } else {
                ObjectError::NotServed { api_version, kind, name, served }
            }
        })
    }

    pub fn resolve(&self, document: Value, default_namespace: &str) -> Result<Object, ObjectError> {
        Ok(Object::new(self.resource_of(&document)?.clone(), document, default_namespace))
    }

    /// For a document of an earlier revision, whose API may have been removed since. `None` if no such
    /// object can exist any more.
    pub fn resolve_stored(&self, document: Value, default_namespace: &str) -> Option<Object> {
        let resource = self.catalog.find_successor(text(&document["apiVersion"]), text(&document["kind"]))?;
        Some(Object::new(resource.clone(), document, default_namespace))
            .filter(|object| !object.reference.name.is_empty())
    }
}

impl Object {
    fn new(resource: Resource, mut body: Value, default_namespace: &str) -> Self {
        drop_server_fields(&mut body);
        let metadata = map_at(&mut body, "metadata");
        let namespace = metadata["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or(default_namespace);
        let reference = resource.reference(Some(namespace), text(&metadata["name"]));
        if let Some(metadata) = metadata.as_object_mut() {
            match &reference.namespace {
                Some(namespace) => metadata.insert("namespace".to_owned(), namespace.as_str().into()),
                None => metadata.remove("namespace"),
            };
        }
        if reference.is("", "Secret") {
            fold_string_data(&mut body);
        }
        Self { resource, reference, body }
    }

    pub fn live(&self, state: Value) -> Live {
        let reference =
            self.resource.reference(self.reference.namespace.as_deref(), text(&state["metadata"]["name"]));
        Live { resource: self.resource.clone(), reference, state }
    }
}

/// Takes out of an object's metadata what the server and its controllers keep there.
pub fn drop_server_fields(body: &mut Value) {
    let is_workload = bowline_core::object::group_of(text(&body["apiVersion"])) == "apps";
    let counter = COUNTERS.iter().find(|(kind, _)| is_workload && body["kind"] == *kind);
    let Some(Value::Object(metadata)) = body.get_mut("metadata") else { return };
    metadata.retain(|name, value| value.is_null() || !SERVER_METADATA.contains(&name.as_str()));
    if let (Some((_, counter)), Some(Value::Object(annotations))) = (counter, metadata.get_mut("annotations"))
    {
        annotations.remove(*counter);
    }
}

/// The server moves `stringData` into `data` after it has worked out field ownership, so a key that a chart
/// drops from there would stay for ever.
pub fn fold_string_data(secret: &mut Value) {
    let is_text = |value: &Value| value.is_string() || value.is_null();
    if !secret["stringData"].as_object().is_some_and(|entries| entries.values().all(is_text)) {
        return;
    }
    if let Some(Value::Object(entries)) =
        secret.as_object_mut().and_then(|secret| secret.remove("stringData"))
    {
        for (key, value) in entries {
            map_at(secret, "data")[key] = BASE64_STANDARD.encode(text(&value)).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds;

    fn resolve(document: Value) -> Result<Object, ObjectError> {
        let mut catalog = Catalog::default();
        [kinds::secrets(), kinds::namespaces()].into_iter().for_each(|resource| catalog.add(resource));
        Kinds::new(&catalog, []).resolve(document, "home")
    }

    #[test]
    fn the_namespace_follows_the_scope_of_the_kind() {
        let secret = resolve(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}})).unwrap();
        assert_eq!(
            secret.body,
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "home"}, "data": {"a": "Yg=="}})
        );
        let namespace = resolve(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n", "namespace": "x"}}),
        )
        .unwrap();
        assert_eq!(
            (namespace.reference.namespace, &namespace.body["metadata"]),
            (None, &json!({"name": "n"}))
        );
    }

    #[test]
    fn a_kind_in_another_version_is_pointed_out() {
        let error =
            resolve(json!({"apiVersion": "v2", "kind": "Secret", "metadata": {"name": "s"}})).unwrap_err();
        assert_eq!(error.hint().unwrap(), "it serves that kind in v1");
        assert_eq!(
            resolve(json!({"kind": "Secret", "metadata": 3})).unwrap_err().to_string(),
            "an object has no `metadata.name`"
        );
    }

    #[test]
    fn lists_are_flattened_but_a_kind_that_only_sounds_like_one_is_not() {
        let list = json!({"kind": "List", "items": [{"kind": "A"}, null, {"kind": "BList", "items": [{"kind": "B"}]}, {"kind": "AllowList"}]});
        assert_eq!(flatten(list), [json!({"kind": "A"}), json!({"kind": "B"}), json!({"kind": "AllowList"})]);
    }
}

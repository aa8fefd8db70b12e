//! One use of a definition.

use serde_json::{Value as Json, json};

use crate::{Definition, FieldPath, Rendered};

/// The fields of `metadata` that an instance has only once it is stored.
const STORED: [&str; 3] = ["uid", "generation", "creationTimestamp"];

#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub name: String,
    /// Not used by a definition with `scope: Cluster`.
    pub namespace: String,
    /// As [`SpecSchema::admit`](crate::SpecSchema::admit) gave it.
    pub spec: Json,
    /// The rest of `schema.metadata`: `uid`, `generation` and `creationTimestamp`, which must not change from
    /// run to run while the spec does not, and any `labels` and `annotations`.
    pub metadata: serde_json::Map<String, Json>,
    /// The values of the spec that are secret, as paths from the spec down.
    pub secret: Vec<FieldPath>,
    /// The values of the spec that are not known yet. Only [`render_partial`](crate::render_partial) can work with any.
    pub unknown: Vec<FieldPath>,
}

impl Instance {
    /// The instance that a rendered object stands for, where its kind is another definition's.
    /// Its spec is still to be admitted.
    pub fn nested(rendered: &Rendered) -> Self {
        let spec = FieldPath::from_keys(["spec"]);
        let in_spec = |paths: &[FieldPath]| paths.iter().filter_map(|path| path.within(&spec)).collect();
        Self {
            name: rendered.reference.name.clone(),
            namespace: rendered.reference.namespace.clone().unwrap_or_default(),
            spec: rendered.object["spec"].clone(),
            metadata: rendered.object["metadata"].as_object().cloned().unwrap_or_default(),
            secret: in_spec(&rendered.secret),
            unknown: in_spec(&rendered.unknown),
        }
    }

    /// The value of `schema` in expressions.
    pub(super) fn to_object(&self, definition: &Definition) -> Json {
        let mut metadata = self.metadata.clone();
        metadata.insert("name".to_owned(), self.name.clone().into());
        metadata.remove("namespace");
        if definition.is_namespaced() {
            metadata.insert("namespace".to_owned(), self.namespace.clone().into());
        }
        json!({
            "apiVersion": definition.api_version(),
            "kind": definition.kind(),
            "metadata": metadata,
            "spec": self.spec,
        })
    }

    /// From `schema` down.
    pub(super) fn secret_paths(&self) -> Vec<FieldPath> {
        in_object(&self.secret).collect()
    }

    /// From `schema` down. A name or namespace with `${` in it is the stand-in of an enclosing preview.
    pub(super) fn unknown_paths(&self) -> Vec<FieldPath> {
        let stored = STORED.into_iter().filter(|&key| !self.metadata.contains_key(key));
        let identity = [("name", &self.name), ("namespace", &self.namespace)];
        let stand_ins = identity.into_iter().filter(|(_, text)| text.contains("${")).map(|(key, _)| key);
        let metadata = stored.chain(stand_ins).map(|key| FieldPath::from_keys(["metadata", key]));
        metadata.chain(in_object(&self.unknown)).collect()
    }
}

fn in_object(paths: &[FieldPath]) -> impl Iterator<Item = FieldPath> {
    paths.iter().map(|path| FieldPath::from_keys(["spec"]).join(path))
}

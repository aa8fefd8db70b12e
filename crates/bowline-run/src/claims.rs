//! Two nodes that want the same object. Started together, each would find it free and overwrite the other.

use std::collections::HashMap;

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::Catalog;
use bowline_kube::json::text;
use bowline_kube::object::Kinds;
use bowline_stack::{Cluster, Node};
use serde_json::Value;

/// The identity of each object whose kind is known by now.
pub(crate) fn claimed<'v>(
    catalog: &Catalog,
    objects: impl Iterator<Item = &'v Value> + Clone,
    namespace: &str,
) -> Vec<ObjectRef> {
    let kinds = Kinds::new(catalog, objects.clone());
    let reference = |object: &Value| {
        let metadata = &object["metadata"];
        let namespace = Some(text(&metadata["namespace"])).filter(|own| !own.is_empty()).unwrap_or(namespace);
        Some(kinds.resource_of(object).ok()?.reference(Some(namespace), metadata["name"].as_str()?))
    };
    objects.filter_map(reference).collect()
}

#[derive(Default)]
pub(crate) struct Claims<'a>(HashMap<(&'a Cluster, &'a ObjectRef), &'a Node>);

impl<'a> Claims<'a> {
    /// Fails on the first of the objects that another node has claimed.
    pub(crate) fn add(&mut self, node: &'a Node, objects: &'a [ObjectRef]) -> Result<(), Diagnostic> {
        for object in objects {
            let first = *self.0.entry((&node.cluster, object)).or_insert(node);
            if first.id != node.id {
                return Err(Diagnostic::new(format!("{object} is in both `{}` and `{}`", first.id, node.id))
                    .with_location(node.place.location())
                    .with_hint("leave it to one of them, or give one another name"));
            }
        }
        Ok(())
    }
}

//! Two nodes that want the same object. Started together, each would find it free and overwrite the other.

use std::collections::HashMap;

use bowline_core::{Diagnostic, Digest, ObjectRef};
use bowline_kube::json::text;
use bowline_kube::object::Kinds;
use bowline_kube::{Catalog, kro};
use bowline_stack::{Cluster, Node};
use serde_json::Value;

use crate::context::items::{self, Item};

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

/// Each of kro's definitions with a digest of its content.
pub(crate) fn shared_claims(definitions: &[Item]) -> Vec<(ObjectRef, Digest)> {
    let claim = |body: &Value| {
        (kro::definitions().reference(None, text(&body["metadata"]["name"])), Digest::of(body.to_string()))
    };
    items::bodies(definitions).map(claim).collect()
}

#[derive(Default)]
pub(crate) struct Conflicts<'a> {
    owned: HashMap<(&'a Cluster, &'a ObjectRef), &'a Node>,
    shared: HashMap<(&'a Cluster, &'a ObjectRef), (&'a Node, &'a Digest)>,
}

impl<'a> Conflicts<'a> {
    /// Fails on the first of the objects that another node has claimed.
    pub(crate) fn add(&mut self, node: &'a Node, objects: &'a [ObjectRef]) -> Result<(), Diagnostic> {
        for object in objects {
            let first = *self.owned.entry((&node.cluster, object)).or_insert(node);
            if first.id != node.id {
                return Err(Diagnostic::new(format!("{object} is in both `{}` and `{}`", first.id, node.id))
                    .with_location(node.place.location())
                    .with_hint("leave it to one of them, or give one another name"));
            }
        }
        Ok(())
    }

    /// Fails on the first of the objects of which another node has another version.
    pub(crate) fn share(
        &mut self,
        node: &'a Node,
        objects: &'a [(ObjectRef, Digest)],
    ) -> Result<(), Diagnostic> {
        for (object, digest) in objects {
            let (first, agreed) = *self.shared.entry((&node.cluster, object)).or_insert((node, digest));
            if agreed != digest {
                return Err(Diagnostic::new(format!(
                    "`{}` and `{}` have different versions of {object}",
                    first.id, node.id
                ))
                .with_location(node.place.location())
                .with_hint(
                    "a cluster has one definition of each name: use one file, or another name and kind",
                ));
            }
        }
        Ok(())
    }
}

//! Two nodes that want the same object. Started together, each would find it free and overwrite the other.

use std::collections::HashMap;

use bowline_core::{Diagnostic, Digest, ErrorCode, ObjectRef};
use bowline_stack::{Cluster, Node};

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
                return Err(Diagnostic::coded(
                    ErrorCode::DuplicateObject,
                    format!("{object} is in both `{}` and `{}`", first.id, node.id),
                )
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
                return Err(Diagnostic::coded(
                    ErrorCode::DuplicateObject,
                    format!("`{}` and `{}` have different versions of {object}", first.id, node.id),
                )
                .with_location(node.place.location())
                .with_hint(
                    "a cluster has one definition of each name: use one file, or another name and kind",
                ));
            }
        }
        Ok(())
    }
}

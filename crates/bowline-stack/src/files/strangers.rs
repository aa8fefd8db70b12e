//! Files that have the name of a stack file, but may be manifests: Flux repositories are full of them.
//!
//! Which they are shows only once every node is known, so their problems are held back until then.

use std::path::PathBuf;

use super::field::File;
use super::stack_file::is_own_api;
use crate::plan::Declaration;
use crate::{NodeKind, Problems};

pub(super) struct Stranger {
    /// Absolute.
    pub path: PathBuf,
    pub is_kubernetes_object: bool,
    /// What is wrong with it as a stack file.
    pub problems: Problems,
}

pub(super) fn is_kubernetes_object(file: &File) -> bool {
    file.top().is_some_and(|top| {
        let version = top.peek("apiVersion").and_then(|field| field.scalar());
        version.is_some_and(|version| !is_own_api(version)) && top.peek("kind").is_some()
    })
}

impl Stranger {
    /// A kustomization may take objects from any folder. A file that is empty or unreadable could be a broken
    /// stack file, so it passes only in a folder that is given over to manifests.
    pub fn is_manifest(&self, declarations: &[Declaration]) -> bool {
        declarations.iter().any(|Declaration { node, .. }| {
            let NodeKind::Manifests(manifests) = &node.kind else { return false };
            manifests.path.local.as_ref().is_some_and(|path| {
                self.is_kubernetes_object || (self.path.starts_with(path) && !node.dir.starts_with(path))
            })
        })
    }
}

//! What sets manifests and compositions apart from releases.

use std::path::PathBuf;

use serde::Serialize;

use crate::{Place, Templated};

/// Plain Kubernetes objects.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifests {
    /// A file, a folder, a kustomization, a URL or a git source.
    pub path: SourcePath,
    pub recursive: bool,
    /// Patterns, relative to the folder. Empty stands for every YAML file.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub strategy: Strategy,
    pub field_manager: String,
}

/// How a manifests node writes its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Strategy {
    ServerSideApply,
    Replace,
    SkipIfExists,
    Fail,
}

/// An instance of a ResourceGraphDefinition, which bowline runs itself.
#[derive(Clone, Debug, Serialize)]
pub struct Composition {
    pub definition: SourcePath,
    /// Further definitions, whose kinds it has as resources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<SourcePath>,
    pub spec: Templated,
}

/// A path or an address as written.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct SourcePath {
    pub reference: String,
    /// The absolute folder that a relative path starts from.
    #[serde(skip)]
    pub base: PathBuf,
    /// The absolute path, unless the source is remote.
    #[serde(skip)]
    pub local: Option<PathBuf>,
    #[serde(skip)]
    pub place: Place,
}

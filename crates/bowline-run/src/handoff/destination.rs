//! One cluster as the hand-off finds it: whether it is in reach, its Flux, and what an earlier hand-off has left.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use bowline_core::{Diagnostic, Limits};
use bowline_kube::json::items;
use bowline_kube::object::Live;
use bowline_kube::{ApiError, Cluster, Collection, kinds};
use bowline_stack::{Node, Plan};
use serde_json::Value;

use super::{FluxOptions, Gap};
use crate::cluster::connect::Connection;
use crate::cluster::ownership::OwnerNames;
use crate::context::items::parse_all;
use crate::node::outputs::OutputResolver;

pub(super) const HELM_API: &str = "helm.toolkit.fluxcd.io/v2";
pub(super) const KUSTOMIZATION_API: &str = "kustomize.toolkit.fluxcd.io/v1";
pub(super) const HELM_CONTROLLER: &str = "helm-controller";
pub(super) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
/// That of `nodes/NAME/`, with a level to spare.
const DEEPEST_FOLDER: usize = 3;

pub(super) struct Destination<'a> {
    pub options: &'a FluxOptions,
    /// With the nodes that are not selected.
    pub whole: &'a Plan,
    pub owner: OwnerNames,
    pub name: String,
    /// The cluster's, within the output.
    pub folder: String,
    pub connection: Option<Arc<Connection>>,
    /// Why there is no connection.
    pub unchecked: Option<Gap>,
    pub helm: HelmController,
    /// Those of all namespaces.
    pub releases: Vec<Value>,
    /// Those of Flux's namespace.
    pub kustomizations: Vec<Value>,
    /// The objects in the folder's files.
    pub earlier: Vec<Value>,
}

/// What the cluster's helm-controller can do. Without one, it is taken to be that of Flux 2.7.
#[derive(Clone, Copy, Default)]
pub(super) struct HelmController {
    pub has_helm_4: bool,
    pub patches_hooks: bool,
}

impl<'a> Destination<'a> {
    /// `node` is any of the cluster's.
    pub(super) async fn survey(
        resolver: &OutputResolver<'a>,
        options: &'a FluxOptions,
        node: &Node,
        folder: String,
    ) -> Result<Self, Diagnostic> {
        let (context, out) = (resolver.context, options.out.join(&folder));
        let limits = context.limits;
        let mut destination = Self {
            options,
            whole: resolver.whole,
            owner: OwnerNames::of(resolver.whole),
            name: node.id.cluster().to_owned(),
            folder,
            connection: None,
            unchecked: None,
            helm: HelmController::default(),
            releases: Vec::new(),
            kustomizations: Vec::new(),
            earlier: context.compute(move || Ok(objects_under(&out, DEEPEST_FOLDER, &limits))).await?,
        };
        let connection = match resolver.clusters.of(node).await {
            Ok(connection) => connection,
            Err(error) if options.is_dry_run || resolver.clusters.is_unset(&node.cluster, context) => {
                let message = format!("nothing is checked against what is deployed: {}", error.gist());
                let hint = "if any node is deployed, hand over again with its cluster in reach before Flux gets the files";
                destination.unchecked = Some(Gap::passing(None, context.events.mask(&message), hint));
                return Ok(destination);
            }
            Err(error) => {
                return Err(error.with_note("--dry-run writes the files without a cluster, unchecked"));
            }
        };
        let cluster = &connection.cluster;
        (destination.helm, destination.releases, destination.kustomizations) = tokio::try_join!(
            HelmController::of(cluster),
            helm_releases(cluster, &options.namespace),
            list(cluster, KUSTOMIZATION_API, "Kustomization", Some(&options.namespace)),
        )?;
        destination.connection = Some(connection);
        Ok(destination)
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.connection.as_ref().map(|connection| &connection.cluster)
    }

    /// The path of one of the cluster's files from the repository's root.
    pub(super) fn in_repository(&self, path: &str) -> String {
        self.options.in_repository(&format!("{}{path}", self.folder))
    }
}

impl HelmController {
    /// Its CRD has a field for each of these.
    async fn of(cluster: &Cluster) -> Result<Self, ApiError> {
        let crd =
            match cluster.client().get(&kinds::crds(), None, "helmreleases.helm.toolkit.fluxcd.io").await {
                Err(error) if error.is_forbidden() => None,
                crd => crd?,
            };
        let crd = crd.unwrap_or_default();
        let has = |field: &str| {
            let pointer = format!("/schema/openAPIV3Schema/properties/spec/properties/{field}");
            items(&crd["spec"]["versions"]).iter().any(|version| version.pointer(&pointer).is_some())
        };
        Ok(Self {
            has_helm_4: has("upgrade/properties/serverSideApply"),
            patches_hooks: has("postRenderStrategy"),
        })
    }
}

/// One who may not list those of the whole cluster has to be able to list those beside the new ones.
async fn helm_releases(cluster: &Cluster, namespace: &str) -> Result<Vec<Value>, ApiError> {
    match list(cluster, HELM_API, "HelmRelease", None).await {
        Err(error) if error.is_forbidden() => list(cluster, HELM_API, "HelmRelease", Some(namespace)).await,
        releases => releases,
    }
}

/// Empty if the cluster does not serve the kind.
pub(super) async fn list(
    cluster: &Cluster,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
) -> Result<Vec<Value>, ApiError> {
    let catalog = cluster.catalog();
    let Some(resource) = catalog.find_successor(api_version, kind) else { return Ok(Vec::new()) };
    let listing = cluster.client().list(&Collection::new(resource, namespace)).await?;
    Ok(listing.items.iter().map(|item| Live::listed(resource, item).state).collect())
}

/// The folder is the user's, and a file in it that holds no objects is none of the hand-off's business.
fn objects_under(folder: &Path, depth: usize, limits: &Limits) -> Vec<Value> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    let mut objects = Vec::new();
    for path in paths {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if path.is_dir() && depth > 0 && !is_hidden && !path.join("Chart.yaml").exists() {
            objects.extend(objects_under(&path, depth - 1, limits));
        } else if path.is_file() && path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
            let bytes = bowline_source::read_file(&path, limits).unwrap_or_default();
            objects.extend(parse_all("", &bytes, limits).into_iter().flatten().map(|item| item.body));
        }
    }
    objects
}

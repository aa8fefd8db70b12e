//! A registry's manifests and image indexes, cut down to what leads to a chart.

use bowline_core::Digest;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// For the header `Accept`.
pub(super) const TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

const CHART_ARTIFACT: &str = "application/vnd.cncf.helm.config.v1+json";
const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

/// The digests of the files that `helm push` stores.
#[derive(Clone, Copy)]
pub(crate) struct Layers {
    /// Of the manifest that lists them.
    pub manifest: Digest,
    pub chart: Digest,
    pub provenance: Option<Digest>,
}

/// A manifest, which has layers, or an index, which lists manifests.
#[derive(Deserialize)]
pub(super) struct Manifest {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: Option<String>,
    artifact_type: Option<String>,
    platform: Option<IgnoredAny>,
    /// What is no chart may use another hash.
    digest: String,
}

impl Manifest {
    /// `None` unless it is a chart's. `manifest` is its own digest.
    pub fn layers(&self, manifest: Digest) -> Option<Layers> {
        let find = |types: &[&str]| {
            let mut layers = self.layers.iter().flatten();
            layers
                .find(|it| types.contains(&it.media_type.as_deref().unwrap_or_default()))?
                .digest
                .parse()
                .ok()
        };
        Some(Layers { manifest, chart: find(&CHART_LAYERS)?, provenance: find(&[PROVENANCE_LAYER]) })
    }

    /// The manifests of an index, with those first that are likely a chart's.
    pub fn children(&self) -> Vec<Digest> {
        let mut children: Vec<_> = self.manifests.iter().flatten().collect();
        children
            .sort_by_key(|it| (it.artifact_type.as_deref() != Some(CHART_ARTIFACT), it.platform.is_some()));
        children.iter().filter_map(|child| child.digest.parse().ok()).collect()
    }
}

//! Flux's sources, HelmReleases and Kustomizations.
//!
//! A builder takes its source as the handle of another resource, so nothing is guessed, and the two are applied
//! in order. For a source that exists already, add a [`Resource::external`]. Objects go into the instance's
//! namespace, and reconcile every five minutes.
//!
//! The types have the commonly used fields, and also work in [`resource!`](crate::resource);
//! [`Resource::merge_untyped`] sets any other.
//!
//! ```
//! use bowline::prelude::*;
//!
//! fn cache(graph: &mut Graph, _: Expr<()>) {
//!     let charts = graph.add(Resource::<flux::HelmRepository>::external("charts").namespace("flux-system"));
//!     let values = untyped!({ "fullnameOverride": graph.name() });
//!     graph.add(flux::helm_release(graph.name(), &charts, "valkey").values(values));
//! }
//! assert!(Composition::new("Cache", cache).to_yaml()?.contains("kind: HelmRelease"));
//! # Ok::<(), bowline::Error>(())
//! ```

mod types;

use serde_json::Value as Json;

pub use self::types::*;
use crate::tree::Node;
use crate::{Expr, Fits, Kind, Operand, Resource, cel, untyped};

/// A kind that a [`helm_release`] can take a chart from, by the chart's name or path. You may implement it for
/// another of Flux's sources.
///
/// ```
/// # use bowline::prelude::*;
/// fn cache(source: &Expr<impl flux::ChartSource>) -> Resource<flux::HelmRelease> {
///     flux::helm_release("cache", source, "valkey")
/// }
/// ```
pub trait ChartSource: Kind {}

impl ChartSource for HelmRepository {}
impl ChartSource for GitRepository {}

/// A kind that a [`kustomization`] can take its files from. You may implement it for another of Flux's sources.
///
/// ```
/// # use bowline::prelude::*;
/// fn apps(source: &Expr<impl flux::FileSource>) -> Resource<flux::Kustomization> {
///     flux::kustomization("apps", source).path("./apps")
/// }
/// ```
pub trait FileSource: Kind {}

impl FileSource for GitRepository {}
impl FileSource for OciRepository {}

fn reconciled<K: Kind>(name: impl Fits<String>) -> Resource<K> {
    Resource::named(name).set("spec.interval", "5m")
}

fn reference<K: Kind>(source: &Expr<K>) -> Expr<Json> {
    let of_source = |key| source.node.at(&["metadata", key]);
    let kind = K::type_meta().1.as_str().into();
    Expr::new(Node::object([
        ("kind", kind),
        ("name", of_source("name")),
        ("namespace", of_source("namespace")),
    ]))
}

/// A HelmRepository, of type `oci` if the URL starts with `oci://`.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(flux::helm_repository("charts", "https://charts.example.com").interval("1h").secret("login"));
/// # }).to_yaml().unwrap();
/// ```
pub fn helm_repository(name: impl Fits<String>, url: impl Fits<String>) -> Resource<HelmRepository> {
    let url = url.fit();
    reconciled(name)
        .set("spec.type", cel!(if url.starts_with("oci://") { "oci" } else { "default" }))
        .set("spec.url", url)
}

/// A GitRepository.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(flux::git_repository("apps", "https://example.com/apps.git").branch("main").secret("login"));
/// # }).to_yaml().unwrap();
/// ```
pub fn git_repository(name: impl Fits<String>, url: impl Fits<String>) -> Resource<GitRepository> {
    reconciled(name).set("spec.url", url.fit())
}

/// An OCIRepository.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(flux::oci_repository("apps", "oci://registry.example.com/apps").semver("1.x"));
/// # }).to_yaml().unwrap();
/// ```
pub fn oci_repository(name: impl Fits<String>, url: impl Fits<String>) -> Resource<OciRepository> {
    reconciled(name).set("spec.url", url.fit())
}

fn release(name: impl Fits<String>) -> Resource<HelmRelease> {
    let action = untyped!({ "remediation": { "retries": 3 } });
    reconciled(name).set("spec.timeout", "10m").set("spec.install", &action).set("spec.upgrade", &action)
}

/// A HelmRelease of a chart in a source. An install or upgrade may take ten minutes, and is retried three times.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// let charts = graph.add(flux::helm_repository("charts", "https://charts.example.com"));
/// graph.add(
///     flux::helm_release("cache", &charts, "valkey")
///         .version("3.x")
///         .target_namespace("caches")
///         .values(untyped!({ "auth": { "user": graph.name() } }))
///         .values_from(cel!(flux::ValuesReference { kind: "Secret", name: "cache-values" }))
///         .post_renderer(cel!(flux::PostRenderer { kustomize: { images: [{ name: "valkey", new_tag: "8" }] } }))
///         .drift_detection("enabled"),
/// );
/// # }).to_yaml().unwrap();
/// ```
pub fn helm_release(
    name: impl Fits<String>,
    source: &Expr<impl ChartSource>,
    chart: impl Fits<String>,
) -> Resource<HelmRelease> {
    release(name).set("spec.chart.spec", untyped!({ "chart": chart.fit(), "sourceRef": reference(source) }))
}

/// As [`helm_release`], for the chart that an OCIRepository is. The repository chooses the version.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// let chart = graph.add(flux::oci_repository("valkey", "oci://registry.example.com/charts/valkey").tag("3.0.1"));
/// graph.add(flux::oci_helm_release("cache", &chart));
/// # }).to_yaml().unwrap();
/// ```
pub fn oci_helm_release(name: impl Fits<String>, chart: &Expr<OciRepository>) -> Resource<HelmRelease> {
    release(name).set("spec.chartRef", reference(chart))
}

/// A Kustomization of a source's root. It prunes, and waits up to ten minutes for its objects.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// let apps = graph.add(flux::git_repository("apps", "https://example.com/apps.git").tag("v2"));
/// graph.add(
///     flux::kustomization("shop", &apps)
///         .path("./shop")
///         .image(cel!(flux::Image { name: "shop", new_tag: "1.4" }))
///         .patch(cel!(flux::Patch { patch: "[]", target: { kind: "Deployment" } })),
/// );
/// # }).to_yaml().unwrap();
/// ```
pub fn kustomization(name: impl Fits<String>, source: &Expr<impl FileSource>) -> Resource<Kustomization> {
    let spec = untyped!({ "sourceRef": reference(source), "path": "./", "prune": true, "wait": true, "timeout": "10m" });
    reconciled(name).extend("spec", spec.node)
}

setters!(HelmRepository {
    /// How often to fetch it.
    interval: String => "spec.interval",
    /// The Secret with its credentials.
    secret: String => "spec.secretRef.name",
});

setters!(GitRepository {
    /// How often to fetch it.
    interval: String => "spec.interval",
    /// The Secret with its credentials.
    secret: String => "spec.secretRef.name",
    /// The branch to follow.
    branch: String => "spec.ref.branch",
    /// The tag to check out.
    tag: String => "spec.ref.tag",
    /// The range of tags to follow.
    semver: String => "spec.ref.semver",
    /// The commit to check out.
    commit: String => "spec.ref.commit",
});

setters!(OciRepository {
    /// How often to fetch it.
    interval: String => "spec.interval",
    /// The Secret with its credentials.
    secret: String => "spec.secretRef.name",
    /// The tag to pull.
    tag: String => "spec.ref.tag",
    /// The range of tags to follow.
    semver: String => "spec.ref.semver",
    /// The digest to pull.
    digest: String => "spec.ref.digest",
});

setters!(HelmRelease {
    /// How often to reconcile it.
    interval: String => "spec.interval",
    /// How long an install or upgrade may take.
    timeout: String => "spec.timeout",
    /// The chart's version, or a range.
    version: String => "spec.chart.spec.version",
    /// Helm's name for the release.
    release_name: String => "spec.releaseName",
    /// Where the chart's objects go.
    target_namespace: String => "spec.targetNamespace",
    /// `enabled`, `warn` or `disabled`.
    drift_detection: String => "spec.driftDetection.mode",
});

impl Resource<HelmRelease> {
    /// The chart's values, such as [`untyped!`](crate::untyped) gives, with references at any depth.
    pub fn values(self, values: impl Operand) -> Self {
        self.set("spec.values", values)
    }

    /// Adds values from a ConfigMap or Secret.
    pub fn values_from(self, source: impl Fits<ValuesReference>) -> Self {
        self.push("spec.valuesFrom", source.fit().node)
    }

    /// Adds changes to what the chart renders.
    pub fn post_renderer(self, renderer: impl Fits<PostRenderer>) -> Self {
        self.push("spec.postRenderers", renderer.fit().node)
    }
}

setters!(Kustomization {
    /// How often to reconcile it.
    interval: String => "spec.interval",
    /// How long it may take.
    timeout: String => "spec.timeout",
    /// The folder in the source.
    path: String => "spec.path",
    /// Whether objects that leave the source are deleted.
    prune: bool => "spec.prune",
    /// Whether it is ready only once its objects are.
    wait: bool => "spec.wait",
    /// The namespace of all its objects.
    target_namespace: String => "spec.targetNamespace",
});

impl Resource<Kustomization> {
    /// Adds a patch.
    pub fn patch(self, patch: impl Fits<Patch>) -> Self {
        self.push("spec.patches", patch.fit().node)
    }

    /// Adds a change of image.
    pub fn image(self, image: impl Fits<Image>) -> Self {
        self.push("spec.images", image.fit().node)
    }
}

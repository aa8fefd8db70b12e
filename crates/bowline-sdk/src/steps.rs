//! Manifests that a factory applies beside a composition's graph.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::Kind;

/// YAML from a file, folder, URL or git source, for [`Graph::yaml`](crate::Graph::yaml).
///
/// A factory applies the steps in the order of their addition, each once the one before it is ready, and then the
/// graph. Their objects belong to the instance: they are checked, pruned and deleted with it.
///
/// ```
/// use bowline::k8s_openapi::api::apps::v1::Deployment;
/// use bowline::prelude::*;
/// use bowline::{Existing, Strategy};
///
/// fn platform(graph: &mut Graph, _: Expr<()>) {
///     graph.yaml(
///         YamlStep::file("operator", "https://example.com/operator.yaml")
///             .namespace("operators")
///             .field_manager("platform")
///             .force_conflicts()
///             .transform(|object| (object["kind"] != "NetworkPolicy").then_some(object))
///             .skip_if_fetch_fails(Existing::of::<Deployment>("operator").namespace("operators")),
///     );
///     graph.yaml(
///         YamlStep::folder("samples", "./samples")
///             .recursive(false)
///             .include("*.yaml")
///             .exclude("draft-*")
///             .strategy(Strategy::SkipIfExists)
///             .after_resources(),
///     );
/// }
/// assert!(!Composition::new("Platform", platform).to_yaml()?.contains("operator"));
/// # Ok::<(), bowline::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a step does nothing until it is added to a graph"]
pub struct YamlStep(pub(crate) StepParts);

/// What a factory reads of a step.
#[derive(Clone, Default)]
pub struct StepParts {
    pub name: String,
    pub path: String,
    pub namespace: Option<String>,
    pub strategy: Strategy,
    pub field_manager: Option<String>,
    pub force_conflicts: bool,
    pub take_ownership: bool,
    pub recursive: Option<bool>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub transforms: Vec<Arc<dyn Fn(Json) -> Option<Json> + Send + Sync>>,
    pub fallback: Vec<Probe>,
    pub is_after_resources: bool,
}

/// How a [`YamlStep`] treats an object that exists and differs.
///
/// ```
/// let seed = bowline::YamlStep::file("seed", "seed.yaml").strategy(bowline::Strategy::SkipIfExists);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Its fields are applied, and those of other managers stay.
    #[default]
    ServerSideApply,
    /// It is replaced whole.
    Replace,
    /// It is left as it is.
    SkipIfExists,
    /// The step fails before its first write.
    Fail,
}

impl YamlStep {
    /// A local file, an HTTP(S) URL or a file of a git source. `name` is a DNS label.
    pub fn file(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self(StepParts { name: name.into(), path: path.into(), ..StepParts::default() })
    }

    /// The YAML files in a local folder, or in a folder of a git source.
    pub fn folder(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self::file(name, path)
    }

    /// For the objects that have none, in place of the instance's.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self(StepParts { namespace: Some(namespace.into()), ..self.0 })
    }

    /// In place of server-side apply.
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self(StepParts { strategy, ..self.0 })
    }

    /// In place of `bowline`.
    pub fn field_manager(self, name: impl Into<String>) -> Self {
        Self(StepParts { field_manager: Some(name.into()), ..self.0 })
    }

    /// Takes fields that another manager has set.
    pub fn force_conflicts(self) -> Self {
        Self(StepParts { force_conflicts: true, ..self.0 })
    }

    /// Adopts objects that exist and are not the step's.
    pub fn take_ownership(self) -> Self {
        Self(StepParts { take_ownership: true, ..self.0 })
    }

    /// Whether the folders inside a folder are read, as they are by default.
    pub fn recursive(self, recursive: bool) -> Self {
        Self(StepParts { recursive: Some(recursive), ..self.0 })
    }

    /// Adds a glob for the files of a folder to read.
    pub fn include(mut self, glob: impl Into<String>) -> Self {
        self.0.include.push(glob.into());
        self
    }

    /// Adds a glob for the files of a folder to leave out.
    pub fn exclude(mut self, glob: impl Into<String>) -> Self {
        self.0.exclude.push(glob.into());
        self
    }

    /// Changes each object before it gets its namespace. `None` drops it.
    pub fn transform(mut self, change: impl Fn(Json) -> Option<Json> + Send + Sync + 'static) -> Self {
        self.0.transforms.push(Arc::new(change));
        self
    }

    /// If the source cannot be reached, goes on without the step, provided that this object is there and ready.
    /// With several, all must be. Otherwise the failure stands.
    pub fn skip_if_fetch_fails(mut self, evidence: Existing) -> Self {
        self.0.fallback.push(evidence.0);
        self
    }

    /// Applies it once the graph is ready, rather than before the graph.
    pub fn after_resources(self) -> Self {
        Self(StepParts { is_after_resources: true, ..self.0 })
    }
}

/// An object which shows that a [`YamlStep`] has done its work before.
///
/// ```
/// use bowline::Existing;
///
/// let installed = Existing::new("apps/v1", "Deployment", "operator")
///     .namespace("operators")
///     .matching(|operator| operator["metadata"]["labels"]["version"] == "2.1");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Existing(Probe);

/// What a factory reads of an [`Existing`].
#[derive(Clone, Default)]
pub struct Probe {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub tests: Vec<Arc<Test>>,
}

type Test = dyn Fn(&Json) -> bool + Send + Sync;

impl Existing {
    /// An object of any kind, in the step's namespace if its kind has namespaces.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self(Probe {
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            ..Probe::default()
        })
    }

    /// The same, for a kind with a Rust type.
    pub fn of<K: Kind>(name: impl Into<String>) -> Self {
        let (api_version, kind) = K::type_meta();
        Self::new(api_version, kind, name)
    }

    /// In place of the step's.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self(Probe { namespace: Some(namespace.into()), ..self.0 })
    }

    /// Adds a test that the live object has to pass.
    pub fn matching(mut self, test: impl Fn(&Json) -> bool + Send + Sync + 'static) -> Self {
        self.0.tests.push(Arc::new(test));
        self
    }
}

//! One node of a stack that is built in code.

use std::fmt;
use std::time::Duration;

use bowline_core::duration;
use serde::Serialize;

use super::NodeKind;
use super::keys::Keys;
use crate::engine::in_memory::to_yaml;

/// A release, a set of manifests or a composition, for [`StackBuilder::node`](super::StackBuilder::node).
///
/// Each method writes a key of the stack file, and a key that the node's kind lacks is an error at `build`.
///
/// ```
/// use bowline::stack::Node;
/// use serde_json::json;
///
/// let db = Node::release("db", "./charts/db").output("host", r#"${object("Service", "db").spec.clusterIP}"#);
/// let api = Node::release("api", "./charts/api")
///     .inputs(json!({"replicas": 3, "databaseHost": "${outputs.db.host}"}))
///     .key("apply.atomic", false);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Node {
    pub(super) kind: NodeKind,
    pub(super) name: String,
    pub(super) keys: Keys,
    /// The text that `path` or `definition` is to name.
    pub(super) content: Option<String>,
}

/// Where a composition's ResourceGraphDefinition comes from. Those that it nests may stand beside it.
#[derive(Clone, Debug)]
pub struct Definition(Origin);

#[derive(Clone, Debug)]
enum Origin {
    Text(String),
    Source(String),
}

impl Definition {
    /// The definition itself.
    pub fn yaml(text: impl Into<String>) -> Self {
        Self(Origin::Text(text.into()))
    }

    /// A file, a URL or a git source.
    pub fn source(reference: impl Into<String>) -> Self {
        Self(Origin::Source(reference.into()))
    }
}

impl Node {
    fn new(kind: NodeKind, name: String) -> Self {
        let mut keys = Keys::default();
        keys.set("name", &name);
        Self { kind, name, keys, content: None }
    }

    /// A Helm release of a chart: a path, `repository/name` or a URL.
    pub fn release(name: impl Into<String>, chart: impl Into<String>) -> Self {
        Self::new(NodeKind::Release, name.into()).key("chart", chart.into())
    }

    /// The objects in a file, a folder, a kustomization, a URL or a git source.
    pub fn manifests(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self::new(NodeKind::Manifests, name.into()).key("path", path.into())
    }

    /// Objects of any type that serialises as one, such as those of k8s-openapi.
    pub fn objects(name: impl Into<String>, objects: impl IntoIterator<Item = impl Serialize>) -> Self {
        let mut node = Self::new(NodeKind::Manifests, name.into());
        let objects: Vec<_> =
            objects.into_iter().map(|object| node.keys.convert("an object", object)).collect();
        let documents = objects.iter().map(|object| to_yaml(object).map(|text| format!("---\n{text}")));
        node.content =
            documents.collect::<Result<_, _>>().map_err(|error| node.keys.problems.push(error)).ok();
        node
    }

    /// An instance of a definition. `${...}` in a string of `spec` is an expression, as in a stack file.
    pub fn composition(
        name: impl Into<String>,
        definition: impl Into<Definition>,
        spec: impl Serialize,
    ) -> Self {
        let node = Self::new(NodeKind::Composition, name.into()).key("spec", spec);
        match definition.into().0 {
            Origin::Text(text) => Self { content: Some(text), ..node },
            Origin::Source(reference) => node.key("definition", reference),
        }
    }

    /// Sets any key that a stack file may give the node. Dots nest, as in `apply.forceConflicts`.
    pub fn key(mut self, path: &str, value: impl Serialize) -> Self {
        self.keys.set(path, value);
        self
    }

    /// By default, that of the stack.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.key("namespace", namespace.into())
    }

    /// A node that must be ready first, by its name, `namespace/name` or id.
    pub fn needs(mut self, node: impl Into<String>) -> Self {
        self.keys.push("needs", node.into());
        self
    }

    /// For [`Selection::tag`](super::Selection::tag).
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.keys.push("tags", tag.into());
        self
    }

    /// How long applying it may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.key("apply.timeout", duration::format(timeout))
    }

    /// A value for other nodes, as an expression over this one's live objects.
    pub fn output(mut self, name: impl Into<String>, expression: impl Into<String>) -> Self {
        self.keys.insert("outputs", name.into(), expression.into());
        self
    }

    /// The version or range of a release's chart.
    pub fn version(self, version: impl Into<String>) -> Self {
        self.key("chartVersion", version.into())
    }

    /// Adds a values file or URL to a release. Later ones win.
    pub fn values_file(mut self, reference: impl Into<String>) -> Self {
        self.keys.push("values", reference.into());
        self
    }

    /// A release's values, above its files. `${...}` in a string is an expression, as in a stack file.
    pub fn inputs(self, values: impl Serialize) -> Self {
        self.key("inputs", values)
    }

    /// One value of a release, as Helm's `--set key=value`.
    pub fn set(mut self, key: impl Into<String>, value: impl fmt::Display) -> Self {
        self.keys.insert("set", key.into(), value.to_string());
        self
    }
}

/// Without its values, which may be secret.
impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("kind", &self.kind).field("name", &self.name).finish_non_exhaustive()
    }
}

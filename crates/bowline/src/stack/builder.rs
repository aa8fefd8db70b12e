//! Building a stack in code. Its keys are those of a stack file, and so it is checked and run as any other.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::Diagnostic;
use serde::Serialize;

use super::keys::Keys;
use super::{Node, NodeKind, Stack};
use crate::Result;
use crate::engine::in_memory::FOLDER;
use crate::engine::{InMemory, OpenOptions};

/// A stack in the making; see [`Stack::builder`].
///
/// ```
/// use bowline::stack::{Node, Stack};
///
/// let error = Stack::builder("shop")
///     .node(Node::release("postgres", "./charts/postgres"))
///     .node(Node::release("api", "./charts/api").needs("postgers"))
///     .build()
///     .unwrap_err();
/// assert_eq!(error.problems()[0].hint.as_deref(), Some("did you mean `postgres`?"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct StackBuilder {
    keys: Keys,
    nodes: Vec<Node>,
    folder: Option<PathBuf>,
}

impl StackBuilder {
    pub(super) fn new(name: String) -> Self {
        Self { keys: Keys::default(), nodes: Vec::new(), folder: None }.key("name", name)
    }

    /// Adds a node. Their order has no meaning.
    pub fn node(mut self, node: Node) -> Self {
        self.nodes.push(node);
        self
    }

    /// Sets any key of a root stack file. Dots nest, as in `defaults.cluster.context`.
    pub fn key(mut self, path: &str, value: impl Serialize) -> Self {
        self.keys.set(path, value);
        self
    }

    /// The namespace of the nodes that name none.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.key("defaults.namespace", namespace.into())
    }

    /// Creates each node's namespace if it is missing.
    pub fn create_namespaces(self) -> Self {
        self.key("defaults.apply.createNamespace", true)
    }

    /// Names a chart repository or registry, for charts written as `name/chart`.
    ///
    /// Its login comes from the variables `NAME_USERNAME` and `NAME_PASSWORD`. For any other setting, give
    /// [`key`](Self::key) the map that a stack file would have under `repositories.NAME`.
    pub fn repository(mut self, name: impl Into<String>, url: impl Into<String>) -> Self {
        self.keys.insert("repositories", name.into(), url.into());
        self
    }

    /// Where relative paths start and `bowline.lock` is looked for. By default, the working directory.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Checks the keys and the graph. Charts and clusters are not reached yet.
    pub fn build(self) -> Result<Stack> {
        let Self { mut keys, nodes, folder } = self;
        let mut files = BTreeMap::new();
        for Node { kind, name, keys: mut own, content } in nodes {
            let (list, source) = match kind {
                NodeKind::Release => ("releases", "chart"),
                NodeKind::Manifests => ("manifests", "path"),
                NodeKind::Composition => ("compositions", "definition"),
            };
            if let Some(text) = content {
                // Nodes in different namespaces may share a name.
                let mut path = format!("{FOLDER}/{name}.yaml");
                while files.get(&path).is_some_and(|other| *other != text) {
                    path.push('\'');
                }
                own.set(source, &path);
                files.insert(path, text);
            }
            let of_node = |problem: Diagnostic| problem.context(format!("cannot add the node `{name}`"));
            keys.problems.extend(own.problems.into_iter().map(of_node));
            keys.push(list, own.map);
        }
        if !keys.problems.is_empty() {
            return Err(keys.problems.into());
        }
        let in_memory = InMemory {
            keys: keys.map.into(),
            files: files.into_iter().map(|(path, text)| (path, text.into())).collect(),
        };
        Stack::checked(OpenOptions {
            config: folder,
            in_memory: Some(Arc::new(in_memory)),
            ..OpenOptions::default()
        })
    }
}

impl fmt::Debug for StackBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackBuilder").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}

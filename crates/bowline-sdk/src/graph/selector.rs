//! External objects that are found by their labels.

use super::{Kind, Resource};
use crate::Fits;
use crate::tree::Node;

/// The objects of kind `K` that have certain labels, for [`Graph::select`](crate::Graph::select).
///
/// ```
/// # use bowline::prelude::*;
/// use bowline::Selector;
/// use bowline::k8s_openapi::api::core::v1::Service;
///
/// fn proxy(graph: &mut Graph, _: Expr<()>) {
///     let backends = Selector::<Service>::label("role", "backend").and_label("live", "true");
///     let backends = graph.select(backends.namespace(graph.namespace()).id("backends"));
///     let hosts = cel!(backends.iter().map(|backend| backend.metadata.name).join(","));
///     graph.add(simple::config_map("proxy").data("hosts", hosts));
/// }
/// assert!(Composition::new("Proxy", proxy).to_yaml()?.contains("role: backend"));
/// # Ok::<(), bowline::Error>(())
/// ```
#[must_use = "a selector does nothing until it is added to a graph"]
pub struct Selector<K>(pub(super) Resource<K>);

impl<K: Kind> Selector<K> {
    /// Those with this label, in all namespaces.
    pub fn label(key: &str, value: impl Fits<String>) -> Self {
        Self(Resource::typed(K::type_meta(), Node::object([])).only_read()).and_label(key, value)
    }

    /// Only those that have this label too.
    pub fn and_label(self, key: &str, value: impl Fits<String>) -> Self {
        Self(self.0.entry("metadata.selector.matchLabels", key, value.fit()))
    }

    /// Only those in this namespace.
    pub fn namespace(self, namespace: impl Fits<String>) -> Self {
        Self(self.0.namespace(namespace))
    }

    /// As [`Resource::id`].
    pub fn id(self, id: impl Into<String>) -> Self {
        Self(self.0.id(id))
    }
}

//! A composition that is written in Rust.

use std::fmt;
use std::marker::PhantomData;

use bowline_sdk::schemars::JsonSchema;
use bowline_sdk::{Blueprint, Expr, Graph, Operand};

use crate::Result;

/// A function from a spec of type `S` to resources and a status of type `T`, as a ResourceGraphDefinition.
///
/// ```
/// use bowline::prelude::*;
///
/// #[schema]
/// struct Site {
///     image: String,
/// }
///
/// #[schema]
/// struct SiteStatus {
///     address: String,
/// }
///
/// fn site(graph: &mut Graph, spec: Expr<Site>) -> Expr<SiteStatus> {
///     let (_, service) = simple::web_service(graph, graph.name(), cel!(spec.image), 8080);
///     cel!(SiteStatus { address: service.spec.cluster_ip })
/// }
///
/// let composition = Composition::new("Site", site).group("apps.example.com").version("v1").name("sites");
/// assert!(composition.to_yaml()?.contains("address: ${service.spec.clusterIP}"));
/// # Ok::<(), bowline::Error>(())
/// ```
#[must_use]
pub struct Composition<S, T> {
    pub(crate) blueprint: Blueprint,
    types: PhantomData<fn(S) -> T>,
}

impl<S: JsonSchema, T: JsonSchema + 'static> Composition<S, T> {
    /// Runs the function once, with a spec that stands for any. `kind` is that of the instances, such as `WebApp`.
    ///
    /// A function without a spec takes `Expr<()>`, and one without a status returns nothing.
    #[track_caller]
    pub fn new<R: Operand<Type = T>>(kind: &str, function: impl FnOnce(&mut Graph, Expr<S>) -> R) -> Self {
        Self { blueprint: Blueprint::new(kind, function), types: PhantomData }
    }
}

impl<S, T> Composition<S, T> {
    /// The API group of the instances, in place of `kro.run`.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.blueprint.header.group = group.into();
        self
    }

    /// The API version of the instances, in place of `v1alpha1`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.blueprint.header.version = version.into();
        self
    }

    /// The definition's own name, in place of the kind in kebab case.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.blueprint.header.name = name.into();
        self
    }

    /// Gives the instances no namespace, so that each object which has one must name it.
    ///
    /// ```
    /// # use bowline::prelude::*;
    /// fn tenant(graph: &mut Graph, _: Expr<()>) {
    ///     graph.add(simple::config_map("tenant").namespace(graph.name()));
    /// }
    /// assert!(Composition::new("Tenant", tenant).cluster_scoped().to_yaml()?.contains("scope: Cluster"));
    /// # Ok::<(), bowline::Error>(())
    /// ```
    pub fn cluster_scoped(mut self) -> Self {
        self.blueprint.header.is_namespaced = false;
        self
    }

    /// The ResourceGraphDefinition. The same code gives the same text.
    ///
    /// # Errors
    ///
    /// Lists what the compiler could not see, each with its line of Rust: a missing field, two equal ids, raw CEL
    /// that is wrong, and all else that `bowline validate` refuses.
    pub fn to_yaml(&self) -> Result<String> {
        Ok(self.blueprint.to_yaml()?)
    }
}

impl<S, T> Clone for Composition<S, T> {
    fn clone(&self) -> Self {
        Self { blueprint: self.blueprint.clone(), types: PhantomData }
    }
}

impl<S, T> fmt::Debug for Composition<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Composition").field("kind", &self.blueprint.header.kind).finish_non_exhaustive()
    }
}

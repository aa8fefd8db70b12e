//! Deploying a [`Composition`] from code. Each instance is a small stack, so the engine is that of the command.

mod instance;
mod kro;
mod nodes;
mod read;
mod steps;
mod write;

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::event::Event;
use bowline_run::{Access, ClientPool};
use bowline_sdk::{Header, StepParts};
use bowline_stack::Mode;
use serde::Serialize;

pub use self::instance::{Check, Deployed, Health, Instance};
use crate::stack::{Cancel, Definition, Node};
use crate::{Composition, Diagnostic, ErrorCode, Result};

/// Deploys, lists, checks and deletes the instances of one composition in one namespace.
///
/// All that it knows is in the cluster, so any process with the same composition can carry on. The methods that are
/// `async` need a Tokio runtime.
///
/// ```no_run
/// use std::time::Duration;
///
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
/// # async fn deploy() -> bowline::Result<()> {
/// let factory = Composition::new("Site", site).direct()?.namespace("web").timeout(Duration::from_secs(60));
/// let deployed = factory.deploy("blog", &Site { image: "blog:1".into() }).await?;
/// println!("{}", deployed.status.address);
/// for instance in factory.instances().await? {
///     println!("{} is {:?}", instance.name(), instance.health());
/// }
/// factory.delete("blog").await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Factory<S, T> {
    core: Core,
    types: PhantomData<fn(S) -> T>,
}

/// A factory without its types.
#[derive(Clone)]
struct Core {
    header: Header,
    definition: String,
    steps: Vec<StepParts>,
    mode: Mode,
    namespace: String,
    access: Access,
    timeout: Duration,
    attempts: Option<u32>,
    /// The keys of a node's `apply` that are to be true or false.
    switches: Vec<(&'static str, bool)>,
    waits: bool,
    allows_destroy: bool,
    resolves_secrets: bool,
    allows_secrets_in_spec: bool,
    observers: Vec<Arc<Observer>>,
    cancel: Cancel,
}

impl Core {
    /// For one call that takes several steps, which then log in and connect once.
    fn pooled(&self) -> Self {
        let access = Access { pool: Some(ClientPool::default()), ..self.access.clone() };
        Self { access, ..self.clone() }
    }
}

type Observer = dyn Fn(&Event) + Send + Sync;

impl<S, T> Composition<S, T> {
    /// A factory that applies the objects itself, and needs no controller in the cluster.
    ///
    /// # Errors
    ///
    /// As [`Composition::to_yaml`].
    pub fn direct(&self) -> Result<Factory<S, T>> {
        self.factory(Mode::Direct)
    }

    /// A factory that hands the definition and its instances to kro's controller in the cluster.
    ///
    /// # Errors
    ///
    /// As [`Composition::to_yaml`].
    pub fn kro(&self) -> Result<Factory<S, T>> {
        self.factory(Mode::Kro)
    }

    fn factory(&self, mode: Mode) -> Result<Factory<S, T>> {
        let core = Core {
            header: self.blueprint.header.clone(),
            definition: self.to_yaml()?,
            steps: self.blueprint.steps.clone(),
            mode,
            namespace: "default".to_owned(),
            access: Access::default(),
            timeout: Duration::from_secs(300),
            attempts: None,
            switches: Vec::new(),
            waits: true,
            allows_destroy: false,
            resolves_secrets: false,
            allows_secrets_in_spec: false,
            observers: Vec::new(),
            cancel: Cancel::new(),
        };
        Ok(Factory { core, types: PhantomData })
    }

    /// An instance as a node of a stack. As in a stack file, `${...}` in a string of `spec` is an expression.
    ///
    /// ```
    /// use bowline::prelude::*;
    /// use bowline::stack::{Node, Stack};
    ///
    /// #[schema]
    /// struct Client {
    ///     host: String,
    /// }
    ///
    /// fn client(graph: &mut Graph, spec: Expr<Client>) {
    ///     graph.add(simple::deployment(graph.name(), "client:1").env("HOST", cel!(spec.host)));
    /// }
    ///
    /// let db = Node::release("db", "./charts/db").output("host", r#"${object("Service", "db").spec.clusterIP}"#);
    /// let spec = Client { host: "${outputs.db.host}".into() };
    /// Stack::builder("shop").node(db).node(Composition::new("Client", client).to_node("client", &spec)?).build()?;
    /// # Ok::<(), bowline::Error>(())
    /// ```
    pub fn to_node(&self, name: &str, spec: &S) -> Result<Node>
    where
        S: Serialize,
    {
        if let Some(step) = self.blueprint.steps.first() {
            let message = format!("the YAML step `{}` cannot be part of one node", step.name);
            return Err(Diagnostic::coded(ErrorCode::Usage, message)
                .with_hint("add it to the stack as `Node::manifests`")
                .into());
        }
        Ok(Node::composition(name, Definition::yaml(self.to_yaml()?), nodes::to_json(spec)?))
    }
}

impl<S, T> Factory<S, T> {
    /// Where the instances are, in place of `default`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.core.namespace = namespace.into();
        self
    }

    /// Creates the namespace if it is missing. Nothing deletes it again.
    pub fn create_namespace(self) -> Self {
        self.switch("createNamespace", true)
    }

    /// In place of `KUBECONFIG`, `~/.kube/config` or the pod's account.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.core.access.target.kubeconfig = Some(path.into());
        self
    }

    /// In place of the kubeconfig's current context.
    pub fn context(mut self, name: impl Into<String>) -> Self {
        self.core.access.target.context = Some(name.into());
        self
    }

    /// Reaches the cluster with this configuration, and reads no kubeconfig.
    pub fn kube_config(mut self, config: crate::kube::Config) -> Self {
        self.core.access.config = Some(Arc::new(config));
        self
    }

    /// How long each wait may take, in place of five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.core.timeout = timeout;
        self
    }

    /// How often a deployment is tried in all, where its failure may pass.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.core.attempts = Some(attempts);
        self
    }

    /// Waits only for resources that others refer to. Status fields that may have no value by then must be `Option`s.
    pub fn without_waiting(mut self) -> Self {
        self.core.waits = false;
        self.keep_failures().switch("wait", false)
    }

    /// Leaves a failed deployment in place, rather than going back to the last good one.
    pub fn keep_failures(self) -> Self {
        self.switch("atomic", false)
    }

    /// Adopts objects that exist and are not the instance's.
    pub fn take_ownership(self) -> Self {
        self.switch("takeOwnership", true)
    }

    /// Takes fields that another manager has set.
    pub fn force_conflicts(self) -> Self {
        self.switch("forceConflicts", true)
    }

    /// Lets any call delete claims, CRDs, Namespaces and adopted objects. Without it, such a call is refused.
    pub fn allow_destroy(mut self) -> Self {
        self.core.allows_destroy = true;
        self
    }

    /// Replaces each string of a spec that starts with `secret://` by that secret, and masks it in events and
    /// errors. Without this such a string is refused, so that whoever supplies a spec cannot read your secrets.
    pub fn resolve_secrets(mut self) -> Self {
        self.core.resolves_secrets = true;
        self
    }

    /// In kro mode, lets a resolved secret into the instance, where whoever may read that can see it. Without this
    /// such a spec is refused.
    pub fn allow_secrets_in_spec(mut self) -> Self {
        self.core.allows_secrets_in_spec = true;
        self
    }

    /// Adds an observer of progress, which hears each event in order, on a thread of its own.
    pub fn observe(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.core.observers.push(Arc::new(observer));
        self
    }

    /// Lets `cancel` stop a call cleanly. So does dropping its future.
    pub fn cancelled_by(mut self, cancel: &Cancel) -> Self {
        self.core.cancel = cancel.clone();
        self
    }

    fn switch(mut self, key: &'static str, value: bool) -> Self {
        self.core.switches.push((key, value));
        self
    }
}

impl<S, T> Clone for Factory<S, T> {
    fn clone(&self) -> Self {
        Self { core: self.core.clone(), types: PhantomData }
    }
}

impl<S, T> fmt::Debug for Factory<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Core { header, namespace, .. } = &self.core;
        f.debug_struct("Factory")
            .field("kind", &header.kind)
            .field("namespace", namespace)
            .finish_non_exhaustive()
    }
}

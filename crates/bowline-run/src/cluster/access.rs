//! How the clusters that a stack names are found, and the clients that reach them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bowline_core::Diagnostic;
use bowline_core::sync::locked;
use bowline_kube::{Client, Config, RateLimit, Target};
use futures::future::BoxFuture;

/// Gives the kubeconfig of the sandbox that stands in for the cluster of that name.
pub type Sandboxes = Arc<dyn Fn(&str) -> BoxFuture<'static, Result<PathBuf, Diagnostic>> + Send + Sync>;

/// The way to a stack's clusters. A cluster's own `kubeconfig` and `context` yield only to a sandbox.
#[derive(Clone, Default)]
pub struct Access {
    /// For what a cluster leaves out.
    pub target: Target,
    /// For a cluster that names neither, in place of `target`.
    pub config: Option<Arc<Config>>,
    /// In place of every cluster.
    pub sandboxes: Option<Sandboxes>,
    /// With `None`, each command logs in and connects anew.
    pub pool: Option<ClientPool>,
}

/// The clients that several commands in a row share, on one runtime.
#[derive(Clone, Default)]
pub struct ClientPool(Arc<Mutex<HashMap<Target, Client>>>);

impl Access {
    /// A client for the cluster, and what a hook is told about it.
    pub(crate) async fn client(
        &self,
        named: &bowline_stack::Cluster,
        rate: Option<RateLimit>,
    ) -> Result<(Client, Target), Diagnostic> {
        let config = self.config_for(named);
        let target = match (&self.sandboxes, config) {
            (Some(kubeconfig_for), _) => {
                Target { kubeconfig: Some(kubeconfig_for(&named.name).await?), context: None }
            }
            (None, Some(_)) => Target::default(),
            (None, None) => Target {
                kubeconfig: named.kubeconfig.clone().or_else(|| self.target.kubeconfig.clone()),
                context: named.context.clone().or_else(|| self.target.context.clone()),
            },
        };
        let pooled = self.pool.as_ref().and_then(|pool| locked(&pool.0).get(&target).cloned());
        let client = match (pooled, config) {
            (Some(client), _) => client.for_another_run(rate),
            (None, Some(config)) => Client::from_config(config, rate).await?,
            (None, None) => Client::new(&target, rate).await?,
        };
        if let Some(pool) = &self.pool {
            locked(&pool.0).insert(target.clone(), client.clone());
        }
        Ok((client, target))
    }

    /// The caller's own configuration, if that is how the cluster is reached.
    pub fn config_for(&self, named: &bowline_stack::Cluster) -> Option<&Config> {
        if self.sandboxes.is_some() || named.kubeconfig.is_some() || named.context.is_some() {
            return None;
        }
        self.config.as_deref()
    }
}

//! The sandboxes that stand in for a stack's clusters.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_net::OnceMap;
use bowline_run::Access;
use bowline_sandbox::named::{self, State};
use bowline_sandbox::{Options, Progress, Sandbox};
use bowline_stack::Plan;
use futures::FutureExt;

/// What `sandbox up` calls its sandbox when it is given no name.
pub const DEFAULT_SANDBOX: &str = "default";

type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// Throwaway sandboxes start on first use, and end with [`Sandboxes::stop`] or with the process.
#[derive(Clone)]
pub struct Sandboxes {
    options: Options,
    has_one_cluster: bool,
    on_progress: OnProgress,
    throwaways: Arc<OnceMap<String, Arc<Sandbox>>>,
}

impl Sandboxes {
    pub fn new(
        plan: &Plan,
        on_progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic> {
        let clusters: BTreeSet<&str> = plan.nodes().iter().map(|node| node.id.cluster()).collect();
        Self::for_clusters(clusters.len(), on_progress)
    }

    pub fn for_clusters(
        count: usize,
        on_progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self, Diagnostic> {
        Ok(Self {
            options: Options::from_env()?,
            has_one_cluster: count == 1,
            on_progress: Arc::new(on_progress),
            throwaways: Arc::default(),
        })
    }

    pub fn access(&self) -> Access {
        let sandboxes = self.clone();
        Access::Sandbox(Box::new(move |cluster| sandboxes.clone().kubeconfig(cluster.to_owned()).boxed()))
    }

    /// Ends the throwaway sandboxes, and says whether there were any.
    pub fn stop(&self) -> Result<bool, Diagnostic> {
        let started: Vec<Sandbox> =
            self.throwaways.take_all().into_iter().filter_map(Arc::into_inner).collect();
        let any = !started.is_empty();
        started.into_iter().try_for_each(Sandbox::stop)?;
        Ok(any)
    }

    /// A running sandbox with the cluster's name, or the default one for a stack's only cluster, or else a new one.
    pub async fn kubeconfig(self, cluster: String) -> Result<PathBuf, Diagnostic> {
        for name in [cluster.as_str()].into_iter().chain(self.has_one_cluster.then_some(DEFAULT_SANDBOX)) {
            if let Some(State::Running(running)) =
                named::find(&self.options, name)?.map(|status| status.state)
            {
                return Ok(running.kubeconfig);
            }
        }
        let on_progress = self.on_progress.clone();
        let start = async {
            Ok(Arc::new(Sandbox::start(&self.options, move |progress| on_progress(progress)).await?))
        };
        let sandbox = self.throwaways.get(cluster, start).await?;
        Ok(sandbox.kubeconfig().to_owned())
    }
}

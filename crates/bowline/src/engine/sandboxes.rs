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
    on_progress: OnProgress,
    throwaways: Arc<OnceMap<String, Arc<Sandbox>>>,
}

impl Sandboxes {
    pub fn new(on_progress: impl Fn(Progress) + Send + Sync + 'static) -> Result<Self, Diagnostic> {
        Ok(Self {
            options: Options::from_env()?,
            on_progress: Arc::new(on_progress),
            throwaways: Arc::default(),
        })
    }

    /// Puts a sandbox in the place of each of the plan's clusters.
    pub(crate) fn access(&self, plan: &Plan) -> Access {
        let clusters: BTreeSet<&str> = plan.nodes().iter().map(|node| node.id.cluster()).collect();
        let fallback = (clusters.len() == 1).then_some(DEFAULT_SANDBOX);
        let sandboxes = self.clone();
        let kubeconfig = move |cluster: &str| sandboxes.clone().find(cluster.to_owned(), fallback).boxed();
        Access { sandboxes: Some(Arc::new(kubeconfig)), ..Access::default() }
    }

    /// Ends the throwaway sandboxes, and says whether there were any.
    pub fn stop(&self) -> Result<bool, Diagnostic> {
        let started: Vec<Sandbox> =
            self.throwaways.take_all().into_iter().filter_map(Arc::into_inner).collect();
        let any = !started.is_empty();
        started.into_iter().try_for_each(Sandbox::stop)?;
        Ok(any)
    }

    /// The kubeconfig of the default sandbox if that is up, or else of a new one.
    pub async fn default_kubeconfig(&self) -> Result<PathBuf, Diagnostic> {
        self.clone().find(DEFAULT_SANDBOX.to_owned(), None).await
    }

    /// The kubeconfig of a running sandbox with the cluster's name, or else the name `fallback`, or else of a new one.
    async fn find(self, cluster: String, fallback: Option<&str>) -> Result<PathBuf, Diagnostic> {
        for name in [Some(cluster.as_str()), fallback].into_iter().flatten() {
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

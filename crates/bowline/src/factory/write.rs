//! The calls of a factory that change a cluster.

use std::time::Duration;

use bowline_core::event::Outcome;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::nodes::{Steps, step_name};
use super::{Core, Deployed, Factory};
use crate::stack::{Apply, Delete, Node, NodeState, Report, Rollback};
use crate::{Diagnostic, Error, ErrorClass, ErrorCode, Result};

/// How often to look for a status value that no readiness has waited for, such as a load balancer's address.
const STATUS_PAUSE: Duration = Duration::from_millis(500);

impl<S: Serialize, T: DeserializeOwned> Factory<S, T> {
    /// Creates or updates an instance, waits until it is ready, and prunes what it no longer has. If nothing has
    /// changed, none of its objects is written.
    ///
    /// # Errors
    ///
    /// A spec that breaks its rules is refused before any write. After a later failure, the last good revision is
    /// applied again, or a first one is removed.
    pub async fn deploy(&self, name: &str, spec: &S) -> Result<Deployed<T>> {
        let core = self.core.pooled();
        let report = core.apply(name, core.spec(spec)?).await?;
        core.deployed(name, &report).await
    }
}

impl<S, T: DeserializeOwned> Factory<S, T> {
    /// Applies the definition and spec of the revision before the latest, as a new one. YAML steps stay as they are.
    pub async fn rollback(&self, name: &str) -> Result<Deployed<T>> {
        self.core.pooled().roll_back(name, Rollback::new()).await
    }

    /// As [`rollback`](Self::rollback), to one of the revisions in the [`history`](Self::history).
    pub async fn rollback_to(&self, name: &str, revision: u32) -> Result<Deployed<T>> {
        self.core.pooled().roll_back(name, Rollback::new().to_revision(revision)).await
    }
}

impl<S, T> Factory<S, T> {
    /// Deletes an instance's objects, dependents first, and waits until they are gone. Says whether it existed.
    ///
    /// # Errors
    ///
    /// Without [`allow_destroy`](Self::allow_destroy), refuses before any write if data would be lost.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        let core = self.core.pooled();
        let holdings = core.holdings(name).await?;
        if !holdings.has_graph && holdings.steps.is_empty() {
            return Ok(false);
        }
        let position =
            |node: &String| core.steps.iter().position(|step| step_name(name, &step.name) == *node);
        let mut nodes = holdings.steps;
        nodes.sort_by_key(position);
        let (after, before) = nodes
            .into_iter()
            .map(|node| (node.clone(), stored(&node)))
            .partition(|(node, _)| position(node).is_some_and(|at| core.steps[at].is_after_resources));
        core.chain(name, json!({}), Steps { before, after })?.delete(core.deletion()).await?;
        Ok(true)
    }
}

impl Core {
    async fn apply(&self, name: &str, spec: Value) -> Result<Report> {
        let holdings = self.holdings(name).await?;
        let stack = self.chain(name, spec, self.load_steps(name, true).await?)?;
        let report = stack.apply(self.application()).await?;
        let is_dropped = |node: &&String| self.steps.iter().all(|step| step_name(name, &step.name) != **node);
        let dropped: Vec<Node> = holdings.steps.iter().filter(is_dropped).map(|node| stored(node)).collect();
        if !dropped.is_empty() {
            let pruned = self.stack(name, dropped)?.delete(self.deletion()).await;
            pruned.map_err(|error| despite(name, "its former YAML steps are not removed", error))?;
        }
        Ok(report)
    }

    pub(super) fn application(&self) -> Apply {
        if self.allows_destroy { Apply::new().allow_destroy() } else { Apply::new() }
    }

    fn deletion(&self) -> Delete {
        if self.allows_destroy { Delete::new().allow_destroy() } else { Delete::new() }
    }

    async fn roll_back<T: DeserializeOwned>(&self, name: &str, options: Rollback) -> Result<Deployed<T>> {
        self.holdings(name).await?;
        let options = if self.allows_destroy { options.allow_destroy() } else { options };
        let report = self.bare(name)?.rollback(name, options).await?;
        self.deployed(name, &report).await
    }

    async fn deployed<T: DeserializeOwned>(&self, name: &str, report: &Report) -> Result<Deployed<T>> {
        let outcome = match report.state_of(name) {
            Some(NodeState::Succeeded(outcome)) => *outcome,
            _ => Outcome::Absent,
        };
        let started = Instant::now();
        self.with_records(name, async |records| {
            loop {
                let found = self.find_in(records, name).await?;
                let found = found.ok_or_else(|| {
                    Diagnostic::coded(ErrorCode::NotInstalled, format!("`{name}` is gone again"))
                })?;
                let may_come =
                    self.waits && found.status.as_ref().is_some_and(|status| !status.missing().is_empty());
                let error = match found.status() {
                    Ok(status) => return Ok(Deployed { outcome, status }),
                    Err(error) => error,
                };
                if !may_come || started.elapsed() >= self.timeout {
                    return Err(despite(name, "its status cannot be read", error));
                }
                sleep(STATUS_PAUSE).await;
            }
        })
        .await
    }
}

/// A step's node for deletion, which goes by its inventory alone.
fn stored(name: &str) -> Node {
    Node::objects(name, Vec::<Value>::new())
}

fn despite(name: &str, fault: &str, error: Error) -> Error {
    error.into_diagnostic().context(format!("`{name}` is deployed, but {fault}")).into()
}

pub(super) fn cancelled() -> Error {
    Diagnostic::coded(ErrorCode::Interrupted, "the call was cancelled")
        .with_class(ErrorClass::Interrupted)
        .into()
}

//! Replacing the work that a run does for each node.

use std::fmt;

use bowline_core::NodeId;
use bowline_core::event::{Command, Outcome};
use bowline_run::{Executor, Work};
use futures::{FutureExt, TryFutureExt};

use super::Stack;
use crate::{Error, Result};

/// One attempt at one node, handed to an [executor](Stack::executor) once all that it needs has succeeded.
pub struct Task {
    node: NodeId,
    command: Command,
    work: Work,
}

impl Task {
    /// The node's id.
    pub fn node(&self) -> &NodeId {
        &self.node
    }

    /// What is to be done with it.
    pub fn command(&self) -> Command {
        self.command
    }

    /// Does what bowline would: the node's hooks, its changes, and the wait until it is ready.
    pub async fn run(self) -> Result<Outcome> {
        Ok(self.work.await?)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("node", &self.node)
            .field("command", &self.command)
            .finish_non_exhaustive()
    }
}

impl Stack {
    /// Replaces the work on each node. Checks, order, budgets, retries and events stay bowline's.
    ///
    /// The executor may call [`Task::run`], with its own steps around it, or do something else and report that.
    /// An error is retried if its [class](crate::ErrorClass) allows.
    ///
    /// ```
    /// use bowline::Diagnostic;
    /// use bowline::stack::{Node, Stack};
    ///
    /// let stack = Stack::builder("shop").node(Node::release("api", "./api")).build()?.executor(|task| async move {
    ///     if task.node().cluster() == "prod" {
    ///         return Err(Diagnostic::new("production is frozen").into());
    ///     }
    ///     task.run().await
    /// });
    /// # Ok::<(), bowline::Error>(())
    /// ```
    pub fn executor<Done>(mut self, executor: impl Fn(Task) -> Done + Send + Sync + 'static) -> Self
    where
        Done: Future<Output = Result<Outcome>> + Send + 'static,
    {
        self.executor = Executor::new(move |node, command, work| {
            executor(Task { node, command, work }).map_err(Error::into_diagnostic).boxed()
        });
        self
    }
}

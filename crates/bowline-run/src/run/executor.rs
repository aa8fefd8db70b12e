//! The place where a program may put its own work around a node's, or in its stead.

use std::fmt;
use std::sync::Arc;

use bowline_core::event::{Command, Outcome};
use bowline_core::{Diagnostic, NodeId};
use futures::FutureExt;
use futures::future::BoxFuture;

/// One attempt at one node, with its hooks. Nothing happens until it is awaited.
pub type Work = BoxFuture<'static, Result<Outcome, Diagnostic>>;

type Wrapper = dyn Fn(NodeId, Command, Work) -> Work + Send + Sync;

/// The default does each node's own work.
#[derive(Clone, Default)]
pub struct Executor(Option<Arc<Wrapper>>);

impl Executor {
    pub fn new(wrapper: impl Fn(NodeId, Command, Work) -> Work + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(wrapper)))
    }

    pub(crate) fn start(
        &self,
        node: &NodeId,
        command: Command,
        own: impl Future<Output = Result<Outcome, Diagnostic>> + Send + 'static,
    ) -> Work {
        let Some(wrapper) = self.0.clone() else { return own.boxed() };
        let node = node.clone();
        // Called inside the node's task, so that a panic in it fails the node and not the run's loop.
        async move { wrapper(node, command, own.boxed()).await }.boxed()
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor").field("is_replaced", &self.0.is_some()).finish()
    }
}

//! Stopping a run from outside.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use bowline_core::sync::locked;
use bowline_run::Context;
use tokio_util::sync::CancellationToken;

/// Stops runs as Ctrl-C stops the command: nothing new starts, and running nodes close their records.
///
/// ```
/// let cancel = bowline::stack::Cancel::new();
/// let for_the_signal_handler = cancel.clone();
/// for_the_signal_handler.cancel();
/// assert!(cancel.is_cancelled());
/// ```
#[derive(Clone, Default)]
pub struct Cancel {
    token: CancellationToken,
    calls: Arc<Mutex<Vec<Weak<Context>>>>,
}

impl Cancel {
    /// One that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops each run that was given this or a clone of it, and any that begins later.
    pub fn cancel(&self) {
        self.token.cancel();
        self.for_each_call(|context| context.interrupt.cancel());
    }

    /// Cancels, and kills the programs of all running hooks. It is for a process that exits without waiting for its runs.
    pub fn kill(&self) {
        self.cancel();
        self.for_each_call(Context::kill_hooks);
    }

    /// Whether [`Cancel::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Completes once it is cancelled.
    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    /// Has this stop the call that `context` belongs to.
    pub(super) fn register(&self, context: &Arc<Context>) {
        let mut calls = locked(&self.calls);
        calls.retain(|call| call.strong_count() > 0);
        calls.push(Arc::downgrade(context));
        if self.is_cancelled() {
            context.interrupt.cancel();
        }
    }

    fn for_each_call(&self, action: impl Fn(&Context)) {
        locked(&self.calls).iter().filter_map(Weak::upgrade).for_each(|context| action(&context));
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

//! Stopping a run from outside.

use tokio_util::sync::{CancellationToken, DropGuard};

/// Stops runs as Ctrl-C stops the command: nothing new starts, and running nodes close their records.
///
/// ```
/// let cancel = bowline::stack::Cancel::new();
/// let for_the_signal_handler = cancel.clone();
/// for_the_signal_handler.cancel();
/// assert!(cancel.is_cancelled());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancel(CancellationToken);

impl Cancel {
    /// One that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops each run that was given this or a clone of it, and any that begins later.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether [`Cancel::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// One that this cancels, and that the guard does when it is dropped.
    pub(super) fn for_one_call(&self) -> (Self, DropGuard) {
        let child = self.0.child_token();
        (Self(child.clone()), child.drop_guard())
    }

    /// Awaits `work` to its end, and passes a cancellation on to `interrupt` meanwhile.
    pub(super) async fn relay<T>(&self, interrupt: &CancellationToken, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        tokio::select! {
            biased;
            () = self.0.cancelled() => interrupt.cancel(),
            done = &mut work => return done,
        }
        work.await
    }
}

//! Sharing work between tasks, and keeping slow work off the runtime's threads.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorClass};
use tokio::sync::OnceCell;

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Does the work for each key once, however many tasks ask at the same time.
///
/// A failure that may pass goes to those already waiting and is then forgotten, so that a retry really retries.
pub(crate) struct OnceMap<K, V>(Mutex<HashMap<K, Arc<OnceCell<Result<V>>>>>);

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> OnceMap<K, V> {
    pub fn get(&self, key: K, work: impl Future<Output = Result<V>>) -> impl Future<Output = Result<V>> {
        // Each `async` layer holds its own copy of `work`; nested unboxed, they overflow a thread's stack.
        self.share(key, Box::pin(work))
    }

    async fn share(&self, key: K, work: impl Future<Output = Result<V>>) -> Result<V> {
        let cell = Arc::clone(locked(&self.0).entry(key.clone()).or_default());
        let result = cell.get_or_init(|| work).await.clone();
        if result.as_ref().is_err_and(|error| error.class.is_retryable()) {
            let mut cells = locked(&self.0);
            if cells.get(&key).is_some_and(|current| Arc::ptr_eq(current, &cell)) {
                cells.remove(&key);
            }
        }
        result
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Diagnostic::new("the run is shutting down").with_class(ErrorClass::Interrupted)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;

    use super::*;

    async fn attempts_in_two_rounds(class: ErrorClass) -> usize {
        let (once, attempts) = (OnceMap::<u8, ()>::default(), AtomicUsize::new(0));
        let fail = || async {
            attempts.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            Err(Diagnostic::new("failed").with_class(class))
        };
        for _ in 0..2 {
            assert!(join_all((0..10).map(|_| once.get(0, fail()))).await.iter().all(Result::is_err));
        }
        attempts.into_inner()
    }

    #[tokio::test]
    async fn only_a_passing_failure_is_tried_again() {
        assert_eq!(attempts_in_two_rounds(ErrorClass::Other).await, 1);
        assert_eq!(attempts_in_two_rounds(ErrorClass::Transport).await, 2);
    }
}

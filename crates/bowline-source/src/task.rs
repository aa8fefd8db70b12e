//! Keeping slow work off the runtime's threads.

use std::sync::LazyLock;

use bowline_core::{Diagnostic, ErrorClass, ErrorCode};
use tokio::sync::Semaphore;

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Each piece of work takes a thread with a heap of its own, and more of them read files no faster.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1));

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let _thread = THREADS.acquire().await;
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Diagnostic::coded(ErrorCode::Interrupted, "the run is shutting down")
            .with_class(ErrorClass::Interrupted)),
    }
}

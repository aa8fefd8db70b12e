//! Blocking and waiting from async code.

use std::panic;
use std::time::Duration;

use tokio::time::sleep;

pub(crate) async fn unblocked<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(cause)) => panic::resume_unwind(cause),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Asks again and again until there is an answer.
pub(crate) async fn poll<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    loop {
        match ask() {
            Some(answer) => return answer,
            None => pause().await,
        }
    }
}

pub(crate) async fn pause() {
    sleep(Duration::from_millis(25)).await;
}

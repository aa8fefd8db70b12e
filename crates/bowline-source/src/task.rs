//! Keeping slow work off the runtime's threads.

use bowline_core::{Diagnostic, ErrorClass, ErrorCode};

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Diagnostic::coded(ErrorCode::Interrupted, "the run is shutting down")
            .with_class(ErrorClass::Interrupted)),
    }
}

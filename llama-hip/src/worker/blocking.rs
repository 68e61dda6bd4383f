//! Work that would hold up an async thread.

use super::error::RequestError;
use crate::Diagnostic;

/// Runs `work` on a thread of its own. The queues and the memory pools bound how many there are.
pub async fn blocking<T: Send + 'static, E: From<RequestError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| RequestError::internal(Diagnostic::new(error.to_string(), "")))?
}

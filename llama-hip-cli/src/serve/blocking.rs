//! Work that would hold up an async thread.

use super::error::ApiError;
use crate::problem::Problem;

/// Runs `work` on a thread of its own. The queues and the turns to parse bound how many there are.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| ApiError::internal(Problem::new(error.to_string(), "")))?
}

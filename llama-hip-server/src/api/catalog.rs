//! What is known of a served model without loading it.

use llama_hip::worker::{RequestError, blocking};
use llama_hip_models::Description;
use tokio::sync::Semaphore;

use crate::error::ApiError;
use crate::models::ServedModel;

/// One at a time, since each may read every model's header.
pub async fn in_turn<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    static READER: Semaphore = Semaphore::const_new(1);
    let turn = READER.acquire().await;
    blocking(move || {
        let _turn = turn;
        read()
    })
    .await
}

pub fn describe(model: &ServedModel) -> Result<Description, ApiError> {
    Ok(model.config.describe().map_err(RequestError::unavailable)?)
}

/// The tokens that one request can have. Before the first load, it is what that load will ask for.
pub fn context_size(model: &ServedModel) -> Option<usize> {
    match model.status().info {
        Some(info) if info.has_engine => Some(info.placement.context_size),
        Some(info) => model
            .config
            .planned_context(Some(info.placement.context_size)),
        None => model.config.planned_context(model.config.context_size()),
    }
}

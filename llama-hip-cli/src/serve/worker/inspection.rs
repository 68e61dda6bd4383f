//! The tasks that need only a model's vocabulary and template.

use std::sync::Arc;

use super::loaded::Loaded;
use crate::serve::error::ApiError;
use crate::serve::task::{Report, Task};

pub async fn answer(_: &Arc<Loaded>, _: Task) -> Result<Report, ApiError> {
    Err(ApiError::no_such_path())
}

//! The tasks that need only a model's vocabulary or template.

use llama_hip::Cancel;

use super::loaded::Loaded;
use crate::serve::error::ApiError;
use crate::serve::task::{Report, Task};

pub fn answer(_: &Loaded, _: Task, _: &Cancel) -> Result<Report, ApiError> {
    Err(ApiError::no_such_path())
}

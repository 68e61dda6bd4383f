//! What llama.cpp says of a failed call.

/// The caller knows what was being done, and makes the [`Error`](super::Error).
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) is_out_of_memory: bool,
    pub(crate) is_cancelled: bool,
}

impl Failure {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_out_of_memory: false,
            is_cancelled: false,
        }
    }
}

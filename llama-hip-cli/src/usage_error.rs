//! The failure that is the caller's fault.

use llama_hip::{Diagnostic, Error};

/// Arguments that parse, but that cannot be used. The program then exits with status 2.
#[derive(Debug)]
pub struct UsageError(pub Diagnostic);

ggml_hip_layout::error_like_diagnostic!(UsageError, 0);

impl From<Error> for UsageError {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

//! The failure that exits with status 2.

use std::fmt;

/// Flags that parse, but that the library refuses.
#[derive(Debug)]
pub struct WrongCall(pub(super) llama_hip::Error);

impl fmt::Display for WrongCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for WrongCall {}

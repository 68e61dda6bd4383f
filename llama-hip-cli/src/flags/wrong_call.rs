//! The failure that exits with status 2.

use std::fmt;

use crate::problem::Problem;

/// Arguments that parse, but that cannot be used.
#[derive(Debug)]
pub struct WrongCall(pub Problem);

impl fmt::Display for WrongCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for WrongCall {}

impl From<llama_hip::Error> for WrongCall {
    fn from(error: llama_hip::Error) -> Self {
        Self(error.into())
    }
}

//! A failure or a warning, as its cause and what to do about it.

use std::path::Path;
use std::{fmt, io};

/// It displays as the cause, then a line with the fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub cause: String,
    pub fix: String,
}

impl Error {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| {
            Self::new(
                format!("cannot read {}: {cause}", path.display()),
                "restore the file, or rebuild the program",
            )
        }
    }

    pub fn write(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| {
            Self::new(
                format!("cannot write {}: {cause}", path.display()),
                "check the disk's free space and the folder's permissions, and close programs that use the folder",
            )
        }
    }

    pub(crate) fn damaged(path: &Path, how: impl fmt::Display) -> Self {
        Self::new(
            format!("{} is damaged: {how}", path.display()),
            "rebuild the program, or reinstall ROCm if the file belongs to it",
        )
    }
}

impl From<rocm_locate::Problem> for Error {
    fn from(problem: rocm_locate::Problem) -> Self {
        Self::new(problem.message(), problem.fix())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\nfix: {}", self.cause, self.fix)
    }
}

impl std::error::Error for Error {}

//! A failed build: its cause, and what to do about it.

use std::path::Path;
use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub cause: String,
    pub fix: String,
}

pub const DISK_FULL_FIX: &str =
    "free some space, or set LLAMA_HIP_CACHE to a folder on another disk; the build then resumes";

impl Error {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nfix: {}", self.cause, self.fix)
    }
}

impl std::error::Error for Error {}

/// Says what was being done to which path when an I/O call failed.
pub trait IoContext<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => DISK_FULL_FIX,
                _ => "check that path and its permissions; LLAMA_HIP_CACHE moves the cache folder",
            };
            Error::new(format!("cannot {verb} {}: {error}", path.display()), fix)
        })
    }
}

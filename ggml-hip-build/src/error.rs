//! A failed build: its cause, and what to do about it.

use std::io;
use std::path::Path;

pub use ggml_hip_layout::Error;

pub type Result<T> = std::result::Result<T, Error>;

pub const DISK_FULL_FIX: &str =
    "free some space, or set LLAMA_HIP_CACHE to a folder on another disk; the build then resumes";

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

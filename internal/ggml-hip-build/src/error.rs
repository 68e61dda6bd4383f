//! A failed build: its cause, and what to do about it.

use std::io;
use std::path::Path;
use std::process::ExitStatus;

pub use ggml_hip_layout::Diagnostic;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

pub const DISK_FULL_FIX: &str =
    "free some space, or set LLAMA_HIP_CACHE to a folder on another disk; the build then resumes";

const INTERRUPTED_FIX: &str = "build again, which resumes";

pub fn interruption(how: &str, log: &Path) -> Diagnostic {
    let cause = format!("the build was interrupted: {how} (log: {})", log.display());
    Diagnostic::new(cause, INTERRUPTED_FIX)
}

/// An interruption says nothing of this machine, so the build must not fall back to less after one.
pub fn is_interruption(error: &Diagnostic) -> bool {
    error.fix == INTERRUPTED_FIX
}

/// Whether a program was stopped from outside, as opposed to failing or crashing.
pub fn was_stopped(status: ExitStatus) -> bool {
    #[cfg(unix)]
    {
        // SIGHUP, SIGINT, SIGQUIT, SIGKILL and SIGTERM.
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        matches!(signal, Some(1 | 2 | 3 | 9 | 15))
    }
    #[cfg(not(unix))]
    {
        const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;
        status.code() == Some(STATUS_CONTROL_C_EXIT.cast_signed())
    }
}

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
            Diagnostic::new(format!("cannot {verb} {}: {error}", path.display()), fix)
                .with_source(error)
        })
    }
}

//! Cache files that several processes may want at once.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use super::progress::{FetchStage, POLL, Reporter};
use crate::SourceError;

/// Holds the lock until the file is dropped or the process dies.
pub(crate) fn lock(
    path: &Path,
    name: &str,
    reporter: &mut Reporter<'_>,
) -> Result<File, SourceError> {
    create_parent(path)?;
    let file = File::create(path).map_err(SourceError::io("create", path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(cause)) => return Err(SourceError::io("lock", path)(cause)),
            // Polling lets the caller cancel the wait.
            Err(TryLockError::WouldBlock) => reporter.report(FetchStage::Wait, name, 0, 0)?,
        }
        std::thread::sleep(POLL);
    }
}

pub(crate) fn create_parent(path: &Path) -> Result<(), SourceError> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).map_err(SourceError::io("create", parent))
}

/// Gives a finished file its name, once its contents are sure to survive a power cut.
pub(crate) fn publish(finished: &Path, path: &Path) -> Result<(), SourceError> {
    (File::options().write(true).open(finished))
        .and_then(|file| file.sync_all())
        .and_then(|()| ggml_hip_layout::files::rename(finished, path))
        .map_err(SourceError::io("write", path))
}

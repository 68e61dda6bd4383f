//! The files that an import writes before it has a result.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub(super) const CONVERTING: &str = "converting";
pub(super) const QUANTIZING: &str = "quantizing";

/// A file that must not outlive a failed import.
pub(super) struct Scratch(pub PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // It is gone already if it was published.
        let _ = fs::remove_file(&self.0);
    }
}

/// Deletes those of imports that were killed. One that runs holds its lock.
pub(super) fn sweep(imports: &Path) {
    for path in ggml_hip_layout::files::list(imports) {
        if (path.extension()).is_some_and(|it| it == CONVERTING || it == QUANTIZING)
            && let Ok(lock) = File::create(path.with_extension("lock"))
            && lock.try_lock().is_ok()
        {
            drop(Scratch(path));
        }
    }
}

//! Which imports have the metadata that this build would give them.
//!
//! Finding that out takes a pass over the tokenizer, so each import that has been checked has a file
//! with the revision, its own fingerprint and that of the settings.

use std::fs;
use std::path::{Path, PathBuf};

use super::folder::{Folder, fingerprint};
use crate::SourceError;

/// Raise it when the same settings would give other metadata. Older imports then get a new header.
const REVISION: u32 = 2;

pub(super) struct Revisions(pub PathBuf);

impl Revisions {
    /// Whether it has been checked, against any settings.
    #[cfg(feature = "hub")]
    pub fn is_checked(&self, import: &Path) -> bool {
        self.read(import).starts_with(&stamp(import))
    }

    pub fn is_current(&self, import: &Path, folder: Folder<'_>) -> Result<bool, SourceError> {
        Ok(self.read(import) == stamp(import) + &folder.settings_fingerprint()?)
    }

    /// A cache that is read-only or full goes without.
    pub fn mark(&self, import: &Path, folder: Folder<'_>) -> Result<(), SourceError> {
        let (path, text) = (
            self.path(import),
            stamp(import) + &folder.settings_fingerprint()?,
        );
        if let Err(error) = fs::create_dir_all(&self.0).and_then(|()| fs::write(&path, text)) {
            tracing::debug!(%error, "cannot write {}", path.display());
        }
        Ok(())
    }

    pub fn forget(&self, import: &Path) {
        let _ = fs::remove_file(self.path(import));
    }

    fn read(&self, import: &Path) -> String {
        fs::read_to_string(self.path(import)).unwrap_or_default()
    }

    fn path(&self, import: &Path) -> PathBuf {
        self.0.join(import.file_stem().unwrap_or_default())
    }
}

fn stamp(import: &Path) -> String {
    format!("{REVISION} {} ", fingerprint(&[import.to_owned()]))
}

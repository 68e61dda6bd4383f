//! Which import came from where. An import is named after its weights' files, so once those are
//! deleted only this leads to it.
//!
//! Each origin has a file that lists the stems of its imports, the latest last.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::hex;
use sha2::{Digest, Sha256};

pub(super) struct Origins(pub PathBuf);

impl Origins {
    pub fn latest(&self, origin: &str) -> Option<String> {
        self.of(origin).pop()
    }

    pub fn of(&self, origin: &str) -> Vec<String> {
        stems(&self.path(origin))
    }

    /// The stems that have a known origin.
    pub fn all(&self) -> HashSet<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.flat_map(|entry| stems(&entry.path())).collect()
    }

    /// A cache that is read-only or full goes without.
    pub fn add(&self, origin: &str, stem: &str) {
        if self.latest(origin).as_deref() == Some(stem) {
            return;
        }
        let path = self.path(origin);
        let added = fs::create_dir_all(&self.0)
            .and_then(|()| File::options().create(true).append(true).open(&path))
            // The newline comes first, to end a line that a full disk cut short.
            .and_then(|mut file| file.write_all(format!("\n{stem}").as_bytes()));
        if let Err(error) = added {
            tracing::debug!(%error, "cannot write {}", path.display());
        }
    }

    fn path(&self, origin: &str) -> PathBuf {
        self.0.join(hex(&Sha256::digest(origin)[..16]))
    }
}

fn stems(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.split_whitespace().map(str::to_owned).collect()
}

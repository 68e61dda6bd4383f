//! The cache layout that the hub's own tools use, so that each finds the other's downloads:
//! `blobs/CHECKSUM`, `snapshots/COMMIT/PATH` linking to them, and `refs/main` naming a commit.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::client::RemoteFile;
use crate::SourceError;
use crate::store::{Reporter, files};

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, repository: &str) -> Self {
        let name = format!("models--{}", repository.replace('/', "--"));
        Self {
            folder: root.join(&name),
            locks: root.join(".locks").join(name),
        }
    }

    pub fn blob(&self, file: &RemoteFile) -> PathBuf {
        self.folder.join("blobs").join(&file.checksum)
    }

    pub fn lock(
        &self,
        key: &str,
        name: &str,
        reporter: &mut Reporter<'_>,
    ) -> Result<fs::File, SourceError> {
        files::lock(&self.locks.join(format!("{key}.lock")), name, reporter)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// That of `main` first, then the newest: a file fetched before `main` moved is in an older one.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let main = self.main();
        let mut snapshots: Vec<_> = entries(&self.folder.join("snapshots")).collect();
        snapshots.sort_by_cached_key(|entry| {
            (
                entry.file_name() != *main,
                Reverse(entry.metadata().and_then(|entry| entry.modified()).ok()),
            )
        });
        snapshots.iter().map(fs::DirEntry::path).collect()
    }

    /// Links downloaded blobs into the commit's snapshot, and makes that `main`.
    pub fn link(
        &self,
        commit: &str,
        downloaded: &[&RemoteFile],
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        // A cache that needs no change may be read-only.
        if downloaded.is_empty() && self.main() == commit {
            return Ok(());
        }
        let _lock = self.lock("snapshots", commit, reporter)?;
        for file in downloaded {
            let path = self.snapshot(commit).join(&file.path);
            if !file.is_at(&path) {
                files::create_parent(&path)?;
                self.link_file(file, &path)
                    .map_err(SourceError::io("create", &path))?;
            }
        }
        let (aside, main) = (
            self.locks.join("main"),
            self.folder.join("refs").join("main"),
        );
        files::create_parent(&main)?;
        fs::write(&aside, commit).map_err(SourceError::io("write", &aside))?;
        files::publish(&aside, &main)
    }

    fn link_file(&self, file: &RemoteFile, path: &Path) -> io::Result<()> {
        #[cfg(unix)]
        use std::os::unix::fs::symlink;
        #[cfg(windows)]
        use std::os::windows::fs::symlink_file as symlink;

        if path.symlink_metadata().is_ok() {
            fs::remove_file(path)?;
        }
        let up = std::iter::repeat_n("..", file.path.split('/').count() + 1);
        let relative: PathBuf = up.chain(["blobs", &file.checksum]).collect();
        // Windows lets few users make symbolic links, and FAT has no links at all.
        symlink(relative, path)
            .or_else(|_| fs::hard_link(self.blob(file), path))
            .or_else(|_| fs::rename(self.blob(file), path))
    }

    fn main(&self) -> String {
        fs::read_to_string(self.folder.join("refs").join("main"))
            .unwrap_or_default()
            .trim()
            .to_owned()
    }
}

/// The files in a snapshot, as the repository names them.
pub(super) fn files(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in entries(folder) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(
                files(&entry.path())
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            );
        } else if entry.path().is_file() {
            found.push(name);
        }
    }
    found.sort();
    found
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

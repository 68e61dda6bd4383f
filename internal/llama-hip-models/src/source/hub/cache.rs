//! The cache layout that the hub's own tools use, so that each finds the other's downloads:
//! `blobs/CHECKSUM`, `snapshots/COMMIT/PATH` linking to them, and `refs/REVISION` naming a commit.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ggml_hip_layout::scratch::Scratch;

use super::listing::RemoteFile;
use crate::SourceError;
use crate::store::{Reporter, files};

const MAIN: &str = "main";

pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
    /// A branch, tag or commit.
    revision: String,
}

impl Cache {
    pub fn new(root: &Path, repository: &str, revision: Option<&str>) -> Self {
        let name = format!("models--{}", repository.replace('/', "--"));
        Self {
            folder: root.join(&name),
            locks: root.join(".locks").join(name),
            revision: revision.unwrap_or(MAIN).to_owned(),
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

    /// Whether the hub's tools asked for this file of a snapshot, and found that there is none.
    pub fn is_known_absent(&self, snapshot: &Path, file: &str) -> bool {
        let commit = snapshot.file_name().unwrap_or_default();
        self.folder
            .join(".no_exist")
            .join(commit)
            .join(file)
            .exists()
    }

    /// A folder that is deleted when it is dropped.
    pub fn scratch(&self) -> Result<Scratch, SourceError> {
        (fs::create_dir_all(&self.locks).and_then(|()| Scratch::folder(&self.locks)))
            .map_err(SourceError::io("create", &self.locks))
    }

    /// The revision's own. For `main`, the newest of those that no other revision names follow: a
    /// file fetched before `main` moved is in an older one.
    pub fn snapshots(&self) -> Vec<PathBuf> {
        let own = self.commit(&self.revision);
        let references = files(&self.folder.join("refs"));
        let named: Vec<_> = references.iter().map(|name| self.commit(name)).collect();
        let mut snapshots: Vec<_> = entries(&self.folder.join("snapshots")).collect();
        snapshots.retain(|entry| {
            let commit = entry.file_name().to_string_lossy().into_owned();
            commit == own || self.revision == MAIN && !named.contains(&commit)
        });
        snapshots.sort_by_cached_key(|entry| {
            (
                entry.file_name() != *own,
                Reverse(entry.metadata().and_then(|entry| entry.modified()).ok()),
            )
        });
        snapshots.iter().map(fs::DirEntry::path).collect()
    }

    /// Links downloaded blobs into the commit's snapshot, and points the revision at it.
    pub fn link(
        &self,
        commit: &str,
        downloaded: &[&RemoteFile],
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        if !downloaded.is_empty() {
            return self.write_links(commit, downloaded, reporter);
        }
        // A cache that has the model may be read-only.
        if self.commit(&self.revision) == commit {
            return Ok(());
        }
        match self.write_links(commit, &[], reporter) {
            Err(SourceError::Io { .. }) => Ok(()),
            result => result,
        }
    }

    fn write_links(
        &self,
        commit: &str,
        downloaded: &[&RemoteFile],
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        let _lock = self.lock("snapshots", commit, reporter)?;
        for file in downloaded {
            let path = self.snapshot(commit).join(&file.path);
            if !file.is_at(&path) {
                files::create_parent(&path)?;
                self.link_file(file, &path)
                    .map_err(SourceError::io("create", &path))?;
            }
        }
        if self.revision == commit {
            return Ok(());
        }
        let (aside, reference) = (self.locks.join("ref"), self.reference(&self.revision));
        files::create_parent(&reference)?;
        fs::write(&aside, commit).map_err(SourceError::io("write", &aside))?;
        files::publish(&aside, &reference)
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
            .or_else(|_| ggml_hip_layout::files::rename(&self.blob(file), path))
    }

    fn reference(&self, revision: &str) -> PathBuf {
        self.folder.join("refs").join(revision)
    }

    /// A commit has no reference, and stands for itself.
    fn commit(&self, revision: &str) -> String {
        let commit = fs::read_to_string(self.reference(revision));
        commit.as_deref().unwrap_or(revision).trim().to_owned()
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

//! Temporary files and folders that do not outlast a killed process for long.
//!
//! Each is `.llama-hip-ID.tmp`, beside a `.llama-hip-ID.lock` whose lock its process holds. The system
//! frees that lock however the process ends, so making a new one removes those that nobody holds.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use crate::files;

const PREFIX: &str = ".llama-hip-";
const ID_DIGITS: usize = 16;

/// A temporary file or folder. Dropping this removes it, unless it has been renamed.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// A new file in `parent`, which on Unix only its owner can read.
    pub fn file(parent: &Path) -> io::Result<(Self, File)> {
        let scratch = Self::reserve(parent)?;
        let file = create_private(&scratch.path)?;
        Ok((scratch, file))
    }

    /// A new folder in `parent`.
    pub fn folder(parent: &Path) -> io::Result<Self> {
        let scratch = Self::reserve(parent)?;
        DirBuilder::new().create(&scratch.path)?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn reserve(parent: &Path) -> io::Result<Self> {
        // A bare file name has an empty parent.
        let parent = std::path::absolute(Path::new(".").join(parent))?;
        remove_abandoned(&parent);
        loop {
            let id = RandomState::new().hash_one(std::process::id());
            let lock_path = parent.join(format!("{PREFIX}{id:0ID_DIGITS$x}.lock"));
            let lock = create_private(&lock_path)?;
            // Until it is locked, another process may take it for abandoned. Where the file system
            // has no locks, nothing is ever taken for that.
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && lock_path.exists() {
                return Ok(Self {
                    path: lock_path.with_extension("tmp"),
                    _lock: lock,
                });
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let removed = match fs::symlink_metadata(&self.path) {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&self.path),
            Ok(_) => fs::remove_file(&self.path),
            Err(_) => Ok(()),
        };
        // What could not be removed keeps its lock file, and so is tried again.
        let _ = removed.and_then(|()| fs::remove_file(self.path.with_extension("lock")));
    }
}

fn remove_abandoned(parent: &Path) {
    let is_lock = |path: &PathBuf| {
        let name = files::file_name(path);
        let id = (name.strip_prefix(PREFIX)).and_then(|rest| rest.strip_suffix(".lock"));
        id.is_some_and(|id| id.len() == ID_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    for path in files::list(parent).into_iter().filter(is_lock) {
        if let Ok(lock) = File::options().read(true).write(true).open(&path)
            && lock.try_lock().is_ok()
        {
            drop(Scratch {
                path: path.with_extension("tmp"),
                _lock: lock,
            });
        }
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_one_removes_the_abandoned_but_not_the_living_nor_other_files() {
        let parent = tempfile::tempdir().unwrap();
        let path = |name: &str| parent.path().join(name);
        let (living, _) = Scratch::file(parent.path()).unwrap();
        let others = [".llama-hip-mine.lock", ".llama-hip-mine.tmp"].map(path);
        let (file, folder) = (".llama-hip-0123456789abcdef", ".llama-hip-00000000000000aa");
        let abandoned = [
            format!("{file}.lock"),
            format!("{file}.tmp"),
            format!("{folder}.lock"),
            format!("{folder}.tmp/inside"),
        ];
        fs::create_dir(path(&format!("{folder}.tmp"))).unwrap();
        for file in abandoned
            .iter()
            .map(|name| path(name))
            .chain(others.clone())
        {
            fs::write(file, "").unwrap();
        }

        drop(Scratch::folder(parent.path()).unwrap());
        assert!(living.path().is_file());
        drop(living);
        assert_eq!(files::list(parent.path()), others);
    }

    #[test]
    fn makers_in_one_folder_leave_each_others_alone() {
        let parent = tempfile::tempdir().unwrap();
        let make = || {
            for _ in 0..300 {
                let (scratch, _) = Scratch::file(parent.path()).unwrap();
                std::thread::yield_now();
                assert!(scratch.path().is_file());
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(make))));
        assert_eq!(files::list(parent.path()), [] as [PathBuf; 0]);
    }
}

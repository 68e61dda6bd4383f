//! The per-user cache. Its layout is in docs/reference/building.md.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ggml_hip_layout::{cache, files, usage};

use crate::env::Env;
use crate::error::{Diagnostic, IoContext, Result};
use crate::tree::{self, Tree};

/// Part of every key, so that a new layout never reads an old one's entries.
const FORMAT: &str = "1";
/// Lists the hashes of an entry's libraries.
const SEAL: &str = "SHA256SUMS";

#[derive(Debug, Clone)]
pub struct Cache {
    root: PathBuf,
    held: Arc<Mutex<Vec<File>>>,
}

impl Cache {
    pub fn locate(env: &Env) -> Result<Self> {
        // Has Cargo watch the variable, and refuses a relative folder.
        env.folder_setting(cache::VARIABLE)?;
        let root = cache::root(|name| env.get(name).map(Into::into), env.home().as_deref());
        let root = root.ok_or_else(|| {
            Diagnostic::new(
                "there is no home folder to hold the build cache",
                "set LLAMA_HIP_CACHE to a writable folder",
            )
        })?;
        Ok(Self {
            root,
            held: Arc::default(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, area: &str, name: &str) -> PathBuf {
        self.root.join(area).join(name)
    }

    /// The folder's path. `llama-hip cache prune` leaves it alone until this cache is dropped.
    pub fn hold(&self, area: &str, name: &str) -> PathBuf {
        let folder = self.path(area, name);
        // A cache that cannot be written is not pruned either.
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        held.extend(usage::hold(&folder));
        folder
    }

    /// The folder into which `cargo xtask` installs CMake and Ninja.
    pub fn tools(&self) -> PathBuf {
        self.root.join("tools")
    }

    /// Where their wheels put the programs.
    pub fn tool_programs(&self) -> [PathBuf; 2] {
        ["cmake/cmake/data/bin", "ninja/bin"].map(|folder| self.tools().join(folder))
    }

    /// Takes the lock called `name`, until the file is dropped or the process dies.
    pub fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<File> {
        let folder = self.root.join("locks");
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        let path = folder.join(name);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path);
        let file = file.cannot("create", &path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                on_wait();
                file.lock().cannot("lock", &path)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).cannot("lock", &path),
        }
        Ok(file)
    }
}

/// A short name for everything that `inputs` stand for.
pub fn key(inputs: &[&str]) -> String {
    tree::sha256(format!("{FORMAT}{inputs:?}"))[..16].to_owned()
}

/// A folder of finished libraries.
#[derive(Debug)]
pub struct Entry(pub PathBuf);

impl Entry {
    /// Whether it holds exactly what was put in it.
    pub fn is_intact(&self) -> bool {
        let sealed = fs::read_to_string(self.0.join(SEAL));
        matches!((sealed, listing(&self.0)), (Ok(sealed), Ok(found)) if !found.is_empty() && sealed == found)
    }

    /// Replaces its content with `files`. The caller holds the lock.
    pub fn fill(&self, files: &[PathBuf]) -> Result<()> {
        let aside = self.0.with_extension("part");
        tree::remove(&aside)?;
        fs::create_dir_all(&aside).cannot("create", &aside)?;
        for file in files {
            let copy = aside.join(file.file_name().unwrap_or_default());
            fs::copy(file, &copy)
                .and_then(|_| files::backdate(&copy))
                .cannot("write", &copy)?;
        }
        tree::write(&aside.join(SEAL), listing(&aside)?)?;
        tree::remove(&self.0)?;
        files::rename(&aside, &self.0).cannot("create", &self.0)
    }
}

fn listing(folder: &Path) -> Result<String> {
    let mut names = tree::list(folder)?;
    names.retain(|name| name != SEAL);
    Ok(Tree::read(folder, &names)?.listing())
}

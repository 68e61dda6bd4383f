//! Noticing that a model's files have changed since it was loaded.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use crate::{Error, ModelInfo, Result};

type Stamp = Option<(u64, Option<SystemTime>)>;

fn stamp(metadata: io::Result<Metadata>) -> Stamp {
    let metadata = metadata.ok()?;
    Some((metadata.len(), metadata.modified().ok()))
}

pub(crate) struct Files {
    named: Vec<(PathBuf, Stamp)>,
    /// Those that are mapped. An open file is the one that was loaded, whatever then takes its name.
    mapped: OnceLock<Vec<(File, Stamp)>>,
    /// It stays set, since caches may hold what other weights computed.
    were_overwritten: AtomicBool,
}

impl Files {
    pub(crate) fn new(first: &Path, info: &ModelInfo) -> Self {
        let name = |path: PathBuf| {
            let stamp = stamp(path.metadata());
            (path, stamp)
        };
        Self {
            named: info.parts(first).into_iter().map(name).collect(),
            mapped: OnceLock::new(),
            were_overwritten: AtomicBool::new(false),
        }
    }

    /// The first file, if the names still lead to what was loaded.
    pub(crate) fn path(&self) -> Option<&Path> {
        let is_in_place = |(path, loaded): &(PathBuf, Stamp)| stamp(path.metadata()) == *loaded;
        (self.named.iter().all(is_in_place)).then(|| self.named[0].0.as_path())
    }

    /// Starts to watch the files, which are about to be mapped.
    pub(crate) fn watch(&self) {
        let open = |(path, loaded): &(PathBuf, Stamp)| Some((File::open(path).ok()?, *loaded));
        self.mapped
            .get_or_init(|| self.named.iter().filter_map(open).collect());
    }

    /// Mapped weights change with their file, and reading past its new end kills the process.
    pub(crate) fn check(&self) -> Result<()> {
        let has_changed = |(file, loaded): &(File, Stamp)| {
            stamp(file.metadata()).is_some_and(|now| Some(now) != *loaded)
        };
        let now = self.mapped.get().into_iter().flatten().any(has_changed);
        if !(self.were_overwritten.fetch_or(now, Ordering::Relaxed) || now) {
            return Ok(());
        }
        Err(Error::Overwritten {
            path: self.named[0].0.clone(),
        })
    }
}

//! One model on this machine.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// How a model came to this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// From Hugging Face, and used as it came.
    Download,
    /// Converted from safetensors, which may have been downloaded too, or quantised from a local GGUF.
    Import,
    /// Pulled by Ollama, which owns its files.
    Ollama,
}

/// A model that needs no download. [`installed`](crate::installed) lists them.
#[derive(Clone, Debug)]
pub struct Installed {
    pub(super) name: String,
    pub(super) origin: Origin,
    /// The GGUF first, then its other parts and any projector. Empty until safetensors are imported.
    pub(super) files: Vec<PathBuf>,
    /// The downloaded files that it is imported from.
    pub(super) sources: Vec<PathBuf>,
}

impl Installed {
    /// What it is listed as. [`source`](Self::source) gives what loads it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What loads it: its name, or for the import of a local folder or file its path.
    pub fn source(&self) -> &OsStr {
        match (self.origin, self.path()) {
            (Origin::Import, Some(path)) if !self.name.starts_with("hf:") => path.as_os_str(),
            _ => self.name.as_ref(),
        }
    }

    /// How it came here.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Its GGUF, unless it has only safetensors so far.
    pub fn path(&self) -> Option<&Path> {
        self.files.first().map(PathBuf::as_path)
    }

    /// The disk that it takes, with its [`source_bytes`](Self::source_bytes).
    pub fn bytes(&self) -> u64 {
        Self::total_bytes([self])
    }

    /// The disk that its downloaded safetensors take. Once imported, it runs without them.
    pub fn source_bytes(&self) -> u64 {
        disk(&self.sources)
    }

    /// The disk that they take together, in which a file that they share counts once.
    pub fn total_bytes<'a>(models: impl IntoIterator<Item = &'a Self>) -> u64 {
        disk(models.into_iter().flat_map(Self::all_files))
    }

    pub(super) fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.sources)
    }
}

fn disk<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> u64 {
    let sized = |path: &PathBuf| Some((path.canonicalize().ok()?, path.metadata().ok()?.len()));
    BTreeMap::from_iter(paths.into_iter().filter_map(sized))
        .values()
        .sum()
}

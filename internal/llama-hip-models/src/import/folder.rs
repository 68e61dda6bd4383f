use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use ggml_hip_layout::files::{file_name, hex, list};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::SourceError;

/// The largest `tokenizer.json` files have about 35 MB.
pub(super) const MAX_TEXT_BYTES: u64 = 100 << 20;
/// The folder of the chat templates other than the default one.
pub(super) const TEMPLATES: &str = "additional_chat_templates";
/// A model as transformers saves it.
#[derive(Clone, Copy)]
pub(super) struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    pub fn path(self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The path that the file `named_by` gives, which must not lead out of the folder.
    pub fn inside(self, name: &str, named_by: &str) -> Result<PathBuf, SourceError> {
        if Path::new(name)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            return Ok(self.path(name));
        }
        Err(SourceError::damaged(
            &self.path(named_by),
            format!("{name:?} lies outside the model's folder"),
        ))
    }

    pub fn optional_json<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, SourceError> {
        let path = self.path(name);
        path.exists().then(|| read_json(&path)).transpose()
    }

    /// Null if the file is absent.
    pub fn json(self, name: &str) -> Result<Value, SourceError> {
        self.optional_json(name).map(Option::unwrap_or_default)
    }

    pub fn settings_fingerprint(self) -> Result<String, SourceError> {
        Ok(fingerprint(&self.settings()?))
    }

    /// When a file other than the weights, or the link to it, was last written.
    pub fn settings_changed(self) -> Option<SystemTime> {
        (self.settings().ok()?.iter())
            .flat_map(|path| [path.metadata(), path.symlink_metadata()])
            .filter_map(|file| file.ok()?.modified().ok())
            .max()
    }

    pub fn settings(self) -> Result<Vec<PathBuf>, SourceError> {
        let mut inputs = self.inputs()?;
        inputs.retain(|path| !file_name(path).contains(".safetensors"));
        Ok(inputs)
    }

    pub fn inputs(self) -> Result<Vec<PathBuf>, SourceError> {
        let mut inputs = list(&self.path(TEMPLATES));
        for entry in fs::read_dir(self.0)
            .map_err(SourceError::io("read", self.0))?
            .flatten()
        {
            let path = entry.path();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("json" | "jinja" | "safetensors") => inputs.push(path),
                _ if path.to_string_lossy().ends_with("Pooling") => {
                    inputs.push(path.join("config.json"))
                }
                _ => {}
            }
        }
        inputs.sort();
        Ok(inputs)
    }
}

pub(super) fn fingerprint(inputs: &[PathBuf]) -> String {
    let mut hasher = Sha256::new();
    for (path, file) in inputs
        .iter()
        .filter_map(|path| Some((path.canonicalize().ok()?, path.metadata().ok()?)))
    {
        let modified = file
            .modified()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update(format!(
            "\0{} {}\0",
            file.len(),
            modified.unwrap_or_default().as_nanos()
        ));
    }
    hex(&hasher.finalize()[..8])
}

pub(super) fn read_text(path: &Path) -> Result<String, SourceError> {
    let file = fs::metadata(path).map_err(SourceError::io("read", path))?;
    if !file.is_file() || file.len() > MAX_TEXT_BYTES {
        return Err(SourceError::damaged(
            path,
            format!("it is not a file of at most {} MiB", MAX_TEXT_BYTES >> 20),
        ));
    }
    let bytes = fs::read(path).map_err(SourceError::io("read", path))?;
    let text = ggml_hip_layout::text::decode(&bytes)
        .map_err(|encoding| SourceError::damaged(path, format!("it is not saved as {encoding}")))?;
    Ok(text.into_owned())
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, SourceError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| SourceError::damaged(path, error))
}

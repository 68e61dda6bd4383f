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
/// Earlier releases did not download these. None of them changes a tensor.
const ONCE_UNFETCHED: [&str; 3] = [
    "adapter_config.json",
    "processor_config.json",
    "special_tokens_map.json",
];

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

    /// Each changes when a file is edited or replaced, without a pass over the weights. They follow
    /// links, so a hub commit that leaves the model's blobs alone keeps them. Today's comes first.
    pub fn fingerprints(self) -> Result<Vec<String>, SourceError> {
        self.inputs().map(fingerprints)
    }

    pub fn settings_fingerprint(self) -> Result<String, SourceError> {
        Ok(fingerprint(&self.settings()?))
    }

    /// Each tells this folder and its settings from any other, with or without the weights.
    /// Today's comes first.
    pub fn origins(self) -> Result<Vec<String>, SourceError> {
        let path = fs::canonicalize(self.0).map_err(SourceError::io("read", self.0))?;
        let origin = |settings| format!("{} {settings}", path.display());
        Ok((fingerprints(self.settings()?).into_iter().map(origin)).collect())
    }

    /// When a file other than the weights, or the link to it, was last written.
    pub fn settings_changed(self) -> Option<SystemTime> {
        (self.settings().ok()?.iter())
            .flat_map(|path| [path.metadata(), path.symlink_metadata()])
            .filter_map(|file| file.ok()?.modified().ok())
            .max()
    }

    fn settings(self) -> Result<Vec<PathBuf>, SourceError> {
        let mut inputs = self.inputs()?;
        inputs.retain(|path| !file_name(path).contains(".safetensors"));
        Ok(inputs)
    }

    fn inputs(self) -> Result<Vec<PathBuf>, SourceError> {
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

/// That of `inputs`, and then those that an earlier release would have got without some of them.
fn fingerprints(mut inputs: Vec<PathBuf>) -> Vec<String> {
    let mut all = vec![fingerprint(&inputs)];
    inputs.retain(|path| {
        path.parent()
            .is_none_or(|parent| !parent.ends_with(TEMPLATES))
    });
    all.push(fingerprint(&inputs));
    inputs.retain(|path| !ONCE_UNFETCHED.contains(&&*file_name(path)));
    all.push(fingerprint(&inputs));
    all.dedup();
    all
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
    let text = str::from_utf8(&bytes)
        .map_err(|_| SourceError::damaged(path, "it is not saved as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, SourceError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| SourceError::damaged(path, error))
}

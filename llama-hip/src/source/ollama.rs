//! Ollama's store: `manifests/HOST/NAMESPACE/MODEL/TAG` lists layers that lie in `blobs/`.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::name::OllamaName;
use crate::SourceError;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Manifest {
    /// Null for a model that runs in Ollama's cloud.
    layers: Option<Vec<Layer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

pub(super) fn find(name: &OllamaName, stores: &[PathBuf]) -> Result<PathBuf, SourceError> {
    let given: Vec<_> = name.model.split('/').collect();
    let defaults = &["manifests", "registry.ollama.ai", "library"][..4 - given.len()];
    let segments = [defaults, &given, &[&name.tag]].concat();
    let mut refusal = None;
    for store in stores {
        match segments
            .iter()
            .try_fold(store.clone(), |folder, segment| entry(&folder, segment))
        {
            Ok(manifest) => return weights(name, store, &manifest),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => refusal = Some(SourceError::io("read", store)(cause)),
        }
    }
    Err(refusal.unwrap_or_else(|| SourceError::NotInOllama {
        name: name.to_string(),
        searched: stores.into(),
    }))
}

/// Ollama's names ignore letter case.
fn entry(folder: &Path, name: &str) -> io::Result<PathBuf> {
    if folder.join(name).exists() {
        return Ok(folder.join(name));
    }
    let found = fs::read_dir(folder)?
        .flatten()
        .find(|entry| entry.file_name().eq_ignore_ascii_case(name));
    found
        .map(|entry| entry.path())
        .ok_or(io::ErrorKind::NotFound.into())
}

fn weights(name: &OllamaName, store: &Path, path: &Path) -> Result<PathBuf, SourceError> {
    let file = File::open(path).map_err(SourceError::io("read", path))?;
    let manifest: Manifest = serde_json::from_reader(BufReader::new(file.take(MAX_MANIFEST_BYTES)))
        .map_err(|error| SourceError::damaged(path, error))?;
    let layers = manifest.layers.unwrap_or_default();
    let layer = |kind| {
        layers.iter().find(|layer| {
            layer
                .media_type
                .strip_prefix("application/vnd.ollama.image.")
                == Some(kind)
        })
    };
    // The weights alone would pass for the model and answer as its base does.
    if layer("adapter").is_some() {
        return Err(SourceError::unsupported(format!(
            "ollama:{name}, which is a base model with an adapter,"
        )));
    }
    let Some(model) = layer("model") else {
        return Err(SourceError::unsupported(format!(
            "ollama:{name}, which has no local GGUF weights,"
        )));
    };
    match model.digest.strip_prefix("sha256:") {
        Some(digest)
            if digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
        {
            let blob = store.join("blobs").join(format!("sha256-{digest}"));
            if blob.exists() {
                Ok(blob)
            } else {
                Err(SourceError::damaged(
                    path,
                    "the blob of its weights is missing",
                ))
            }
        }
        _ => Err(SourceError::damaged(
            path,
            "the digest of its weights is no SHA-256",
        )),
    }
}

//! Ollama's store: `manifests-v2/HOST/NAMESPACE/MODEL/TAG`, or the same under `manifests`, lists
//! layers that lie in `blobs/`. It may instead list manifests there, one for each of its runners.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::SourceError;
use crate::source::name::OllamaName;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;
/// In the order in which Ollama looks.
const LAYOUTS: [&str; 2] = ["manifests-v2", "manifests"];
/// Two names of Ollama's own registry.
const PUBLIC_HOSTS: [&str; 2] = ["ollama.com", "registry.ollama.ai"];
/// The runners that read GGUF. The second may have a file laid out for Ollama's own engine.
const RUNNERS: [&str; 2] = ["llamacpp", "ggml"];

#[derive(Deserialize)]
struct Manifest {
    /// Null for a model that runs in Ollama's cloud.
    layers: Option<Vec<Layer>>,
    manifests: Option<Vec<Manifest>>,
    runner: Option<String>,
    /// Of the manifest that an entry in a list stands for.
    digest: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

/// A model's manifest, in the store that has it.
pub(super) struct Pulled {
    name: String,
    store: PathBuf,
    manifest: PathBuf,
    layers: Vec<Layer>,
}

impl Pulled {
    pub fn find(name: &OllamaName, stores: &[PathBuf]) -> Result<Self, SourceError> {
        let paths = manifest_paths(name);
        let mut refusal = None;
        for store in stores {
            for segments in &paths {
                match segments
                    .iter()
                    .try_fold(store.clone(), |folder, segment| entry(&folder, segment))
                {
                    Ok(manifest) => {
                        return Ok(Self {
                            name: name.to_string(),
                            store: store.clone(),
                            layers: layers(store, &manifest)?,
                            manifest,
                        });
                    }
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    Err(cause) => refusal = Some(SourceError::io("read", store)(cause)),
                }
            }
        }
        Err(refusal.unwrap_or_else(|| SourceError::NotInOllama {
            name: name.to_string(),
            searched: stores.into(),
        }))
    }

    /// The blob of its layer of this kind.
    pub fn layer(&self, kind: &str) -> Result<Option<PathBuf>, SourceError> {
        let media_type = format!("application/vnd.ollama.image.{kind}");
        let layer = self.layers.iter().find(|it| it.media_type == media_type);
        (layer.map(|layer| blob(&self.store, &layer.digest, &self.manifest))).transpose()
    }

    pub fn weights(&self) -> Result<PathBuf, SourceError> {
        let unsupported =
            |which| SourceError::unsupported(format!("ollama:{}, which {which},", self.name));
        // The weights alone would pass for the model and answer as its base does.
        if self.layer("adapter")?.is_some() {
            return Err(unsupported("is a base model with an adapter"));
        }
        match self.layer("model")? {
            None => Err(unsupported("has no local GGUF weights")),
            Some(blob) if blob.exists() => Ok(blob),
            Some(_) => Err(SourceError::damaged(
                &self.manifest,
                "the blob of its weights is missing",
            )),
        }
    }
}

/// The weights, and any projector.
pub(in crate::source) fn find(
    name: &OllamaName,
    stores: &[PathBuf],
) -> Result<(PathBuf, Option<PathBuf>), SourceError> {
    let model = Pulled::find(name, stores)?;
    Ok((model.weights()?, model.layer("projector").ok().flatten()))
}

/// Each model whose weights we could use, by its shortest name.
#[cfg(all(feature = "hub", feature = "import"))]
pub(in crate::source) fn all(stores: &[PathBuf]) -> Vec<(OllamaName, (PathBuf, Option<PathBuf>))> {
    use ggml_hip_layout::files::{slashed, tree};

    let folders = stores
        .iter()
        .flat_map(|store| LAYOUTS.map(|layout| store.join(layout)));
    let manifests = folders.flat_map(|folder| tree(&folder, Path::new("")));
    let names = std::collections::BTreeSet::from_iter(manifests.filter_map(|manifest| {
        let path = slashed(&manifest.to);
        let (host, rest) = path.split_once('/')?;
        let short = match PUBLIC_HOSTS.contains(&host) {
            true => rest.strip_prefix("library/").unwrap_or(rest),
            false => &path,
        };
        short
            .rsplit_once('/')
            .map(|(model, tag)| (model.to_owned(), tag.to_owned()))
    }));
    let found = |(model, tag)| {
        let name = OllamaName { model, tag };
        find(&name, stores).ok().map(|files| (name, files))
    };
    names.into_iter().filter_map(found).collect()
}

fn manifest_paths(name: &OllamaName) -> Vec<[&str; 5]> {
    let mut given = name.model.rsplit('/');
    let model = given.next().unwrap_or_default();
    let namespace = given.next().unwrap_or("library");
    let is_public = |host: &str| PUBLIC_HOSTS.iter().any(|it| it.eq_ignore_ascii_case(host));
    let hosts = match given.next() {
        Some(host) if !is_public(host) => vec![host],
        _ => PUBLIC_HOSTS.into(),
    };
    let in_layout =
        |layout| (hosts.iter()).map(move |&host| [layout, host, namespace, model, &name.tag]);
    LAYOUTS.into_iter().flat_map(in_layout).collect()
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

fn read(path: &Path) -> Result<Manifest, SourceError> {
    let file = File::open(path).map_err(SourceError::io("read", path))?;
    serde_json::from_reader(BufReader::new(file.take(MAX_MANIFEST_BYTES)))
        .map_err(|error| SourceError::damaged(path, error))
}

/// Of a list, those of the best runner that has been pulled.
fn layers(store: &Path, path: &Path) -> Result<Vec<Layer>, SourceError> {
    let manifest = read(path)?;
    let mut listed = manifest.manifests.unwrap_or_default();
    for runner in RUNNERS {
        let is_its = |entry: &mut Manifest| {
            (entry.runner.as_ref()).is_some_and(|name| name.eq_ignore_ascii_case(runner))
        };
        for entry in listed.extract_if(.., is_its) {
            let child = match (entry.layers, entry.digest) {
                (None, Some(digest)) => match blob(store, &digest, path)? {
                    child if child.exists() => read(&child)?.layers,
                    _ => None,
                },
                (layers, _) => layers,
            };
            if let Some(layers) = child {
                return Ok(layers);
            }
        }
    }
    Ok(manifest.layers.unwrap_or_default())
}

fn blob(store: &Path, digest: &str, manifest: &Path) -> Result<PathBuf, SourceError> {
    let is_sha256 = |hex: &&str| hex.len() == 64 && hex.bytes().all(|c| c.is_ascii_hexdigit());
    match digest.strip_prefix("sha256:").filter(is_sha256) {
        Some(hex) => Ok(store.join("blobs").join(format!("sha256-{hex}"))),
        None => Err(SourceError::damaged(
            manifest,
            "a digest in it is no SHA-256",
        )),
    }
}

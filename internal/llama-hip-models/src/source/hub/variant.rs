//! What a repository offers, before any of it is downloaded.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ggml_hip_layout::scratch::Scratch;

use super::cache::Cache;
use super::client::Client;
use super::headers::Headers;
use super::listing::{Listing, RemoteFile};
use super::model::Model;
use crate::gguf::PROJECTOR_ENDING;
use crate::source::choice::{Gguf, Ggufs, split_name};
use crate::source::companion::{self, Companion};
use crate::source::hub_name::HubName;
use crate::source::settings::Settings;
use crate::store::Reporter;
use crate::{FetchProgress, ModelInfo, SourceError};

/// One quantisation of a model on Hugging Face. `Source::variants` lists them.
#[derive(Clone)]
pub struct Variant {
    name: String,
    label: String,
    is_default: bool,
    is_downloaded: bool,
    files: Vec<RemoteFile>,
    projector: Option<RemoteFile>,
    /// Safetensors have none.
    shared: Option<Arc<Mutex<Shared>>>,
}

/// What is read once for all of a repository's variants.
struct Shared {
    headers: Headers,
    projectors: BTreeMap<String, Vec<u8>>,
}

/// A variant's files with their headers and sizes, and holes for weights. Dropping it deletes them.
#[derive(Debug)]
pub struct Outline {
    pub path: PathBuf,
    _folder: Scratch,
}

/// With `is_cached`, a slow hub is given up on sooner.
pub(in crate::source) fn variants(
    name: &HubName,
    settings: &Settings,
    is_cached: bool,
) -> Result<Vec<Variant>, SourceError> {
    let root = settings.hub_cache()?;
    if settings.is_offline() {
        let name = name.to_string();
        return Err(SourceError::Offline { name, cache: root });
    }
    let client = Client::new(settings, &name.repository, is_cached)?;
    let go_on = &mut |_: FetchProgress<'_>| ControlFlow::Continue(());
    let listing = Listing::get(&client, name.revision.as_deref(), &mut Reporter(go_on))?;
    let cache = Cache::new(&root, &name.repository, name.revision.as_deref());
    let shared = Arc::new(Mutex::new(Shared {
        headers: Headers::new(client, listing.commit.clone()),
        projectors: BTreeMap::new(),
    }));

    let paths = Vec::from_iter(listing.files.keys().map(String::as_str));
    let (ggufs, chosen) = (Ggufs::among(&paths), Model::choose(name, &paths));
    let snapshots = cache.snapshots();
    let variant = |name: &HubName, label: &str, paths: &[&str]| {
        let files = Vec::from_iter(paths.iter().map(|&path| listing.files[path].clone()));
        let is_in = |snapshot: &PathBuf| files.iter().all(|it| it.is_at(&snapshot.join(&it.path)));
        Variant {
            name: format!("hf:{name}"),
            label: label.into(),
            is_default: chosen.as_ref().is_ok_and(|model| model.files() == paths),
            is_downloaded: snapshots.iter().any(is_in),
            files,
            projector: None,
            shared: None,
        }
    };
    let of_gguf = |gguf: &Gguf<'_>| {
        let (first, label) = (gguf.parts[0], ggufs.label_of(gguf));
        let own = HubName {
            file: label.is_none().then(|| first.into()),
            quantization: label.map(Into::into),
            ..name.clone()
        };
        let projector = companion::in_repository(Companion::Projector, &ggufs, first);
        Variant {
            projector: (projector.filter(|_| settings.wants_projector))
                .map(|path| listing.files[path].clone()),
            shared: Some(Arc::clone(&shared)),
            ..variant(&own, label.unwrap_or(first), &gguf.parts)
        }
    };
    let is_open = name.file.is_none() && name.quantization.is_none();
    let mut variants: Vec<_> = match &chosen {
        _ if is_open && !ggufs.models().is_empty() => {
            ggufs.models().into_iter().map(of_gguf).collect()
        }
        Ok(Model::Gguf(parts)) => ggufs.with_file(parts[0]).into_iter().map(of_gguf).collect(),
        Ok(model) => vec![variant(name, "safetensors", &model.files())],
        Err(_) => return chosen.map(|_| Vec::new()),
    };
    variants.sort_by_key(Variant::bytes);
    Ok(variants)
}

impl Variant {
    /// The name that downloads it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its quantisation, such as `Q4_K_M`; its file's path, where that alone tells it from the others; or `safetensors`.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The size of its download, with any projector.
    pub fn bytes(&self) -> u64 {
        let files = self.files.iter().chain(&self.projector);
        files.fold(0, |sum, file| sum.saturating_add(file.size))
    }

    /// The path in the repository of the projector that comes with it, under the `pictures` feature.
    pub fn projector(&self) -> Option<&str> {
        self.projector.as_ref().map(|file| &*file.path)
    }

    /// Whether it is the one that the source's own name loads.
    pub fn is_default(&self) -> bool {
        self.is_default
    }

    /// Whether this machine has its weights.
    pub fn is_downloaded(&self) -> bool {
        self.is_downloaded
    }

    /// Reads its header from the hub. Safetensors have none until they are imported.
    pub fn info(&self) -> Result<ModelInfo, SourceError> {
        let outline = self.outline(&mut |_| ControlFlow::Continue(()))?;
        Ok(ModelInfo::read(&outline.path)?)
    }

    /// llama.cpp measures only files, and only those that are as long as their headers say.
    #[doc(hidden)]
    pub fn outline(
        &self,
        progress: &mut dyn FnMut(FetchProgress<'_>) -> ControlFlow<()>,
    ) -> Result<Outline, SourceError> {
        let shared = self
            .shared
            .as_ref()
            .ok_or_else(|| SourceError::NotFetched {
                name: self.name.clone(),
            })?;
        let shared = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
        let (reporter, parent) = (&mut Reporter(progress), std::env::temp_dir());
        let folder = Scratch::folder(&parent).map_err(SourceError::io("write in", &parent))?;
        let place = |file: &RemoteFile| {
            folder.path().join(match split_name(&file.path) {
                Some((_, part, parts)) => format!("model-{part:05}-of-{parts:05}.gguf"),
                None => "model.gguf".into(),
            })
        };
        for file in &self.files {
            write_hollow(
                &place(file),
                &shared.headers.read(file, reporter)?,
                file.size,
            )?;
        }
        let path = place(&self.files[0]);
        if let Some(file) = &self.projector {
            if !shared.projectors.contains_key(&file.path) {
                let header = match shared.headers.read(file, reporter) {
                    // A load goes on without a damaged one, too.
                    Err(SourceError::Gguf(_)) => Vec::new(),
                    header => header?,
                };
                shared.projectors.insert(file.path.clone(), header);
            }
            let header = &shared.projectors[&file.path];
            write_hollow(&path.with_extension(PROJECTOR_ENDING), header, file.size)?;
        }
        Ok(Outline {
            path,
            _folder: folder,
        })
    }
}

fn write_hollow(path: &Path, header: &[u8], size: u64) -> Result<(), SourceError> {
    let write = |mut file: File| file.write_all(header).and_then(|()| file.set_len(size));
    File::create(path)
        .and_then(write)
        .map_err(SourceError::io("write", path))
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variant")
            .field("name", &self.name)
            .field("bytes", &self.bytes())
            .finish_non_exhaustive()
    }
}

//! What the cache holds of each repository.

use std::path::PathBuf;

use ggml_hip_layout::files::{file_name, list};

use super::cache;
use super::local::LocalCopies;
use super::model::Model;
use crate::SourceError;
use crate::source::hub_name::HubName;
use crate::source::settings::Settings;

/// One revision of a repository.
pub(in crate::source) struct CachedRepository {
    /// `hf:OWNER/REPO[@REVISION]`
    pub name: String,
    /// The newest first, each with its files.
    pub snapshots: Vec<(PathBuf, Vec<String>)>,
    /// What we could import, with its settings.
    pub safetensors: Vec<PathBuf>,
    /// Of its imports, the latest last.
    pub stems: Vec<String>,
}

pub(in crate::source) fn all_held(
    settings: &Settings,
) -> Result<Vec<CachedRepository>, SourceError> {
    let (root, mut all) = (settings.hub_cache()?, Vec::new());
    for folder in list(&root) {
        let Some(repository) = file_name(&folder)
            .strip_prefix("models--")
            .map(|name| name.replace("--", "/"))
        else {
            continue;
        };
        let mut revisions = cache::files(&folder.join("refs"));
        revisions.retain(|revision| revision != "main");
        for revision in [None].into_iter().chain(revisions.into_iter().map(Some)) {
            let name = HubName {
                repository: repository.clone(),
                revision,
                file: None,
                quantization: None,
            };
            all.push(held(&LocalCopies::new(&name, &root, settings, false))?);
        }
    }
    Ok(all)
}

fn held(local: &LocalCopies<'_>) -> Result<CachedRepository, SourceError> {
    let importer = local.importer()?;
    let with_files = |snapshot: PathBuf| {
        let files = cache::files(&snapshot);
        (snapshot, files)
    };
    let snapshots: Vec<_> = local
        .cache
        .snapshots()
        .into_iter()
        .map(with_files)
        .collect();
    let (mut safetensors, mut stems) = (Vec::new(), importer.stems_under(&local.origin()));
    for (snapshot, files) in snapshots.iter().rev() {
        let files: Vec<_> = files.iter().map(String::as_str).collect();
        if importer.check_config(snapshot).is_ok() {
            let own = importer.stems_of(snapshot);
            if !own.is_empty() || Model::has_weights(&files) {
                safetensors.extend(Model::inputs(&files).map(|file| snapshot.join(file)));
            }
            stems.extend(own);
        }
    }
    Ok(CachedRepository {
        name: format!("hf:{}", local.name),
        snapshots,
        safetensors,
        stems,
    })
}

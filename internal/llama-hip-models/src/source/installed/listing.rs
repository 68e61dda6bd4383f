//! Reading the hub's cache, our imports and Ollama's store.

use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;

use super::entry::{Installed, Origin};
use crate::SourceError;
use crate::import::{self, Import};
use crate::source::choice::Ggufs;
use crate::source::companion::{self, Companion};
use crate::source::hub::{self, CachedRepository};
use crate::source::ollama;
use crate::source::settings::Settings;

/// The downloads, the imports and Ollama's models, by name. What else the hub's own tools have put
/// in their cache is left out.
pub fn installed() -> Result<Vec<Installed>, SourceError> {
    list(&Settings::default())
}

pub(crate) fn list(settings: &Settings) -> Result<Vec<Installed>, SourceError> {
    let mut imports = import::all(&settings.import_cache()?);
    let mut models = Vec::new();
    for held in hub::all_held(settings)? {
        models.extend(downloads(&held));
        let own: Vec<_> =
            (imports.extract_if(.., |import| held.stems.contains(&import.stem))).collect();
        let named = |format: &str| match format {
            "F16" => held.name.clone(),
            format => format!("{}:{format}", held.name),
        };
        let imported = |name, files| Installed {
            name,
            origin: Origin::Import,
            files,
            sources: held.safetensors.clone(),
        };
        if own.is_empty() && !held.safetensors.is_empty() {
            models.push(imported(held.name.clone(), Vec::new()));
        }
        for import in &own {
            // One from before the repository changed is no longer what its name loads.
            let rank = |import: &Import| held.stems.iter().rposition(|stem| *stem == import.stem);
            let is_latest = (own.iter())
                .all(|other| other.format != import.format || rank(other) <= rank(import));
            let name = if is_latest {
                named(&import.format)
            } else {
                title(&import.path)
            };
            models.push(imported(name, with_projector(&import.path)));
        }
    }
    models.extend(imports.iter().map(|import| Installed {
        name: title(&import.path),
        origin: Origin::Import,
        files: with_projector(&import.path),
        sources: Vec::new(),
    }));
    for (name, (model, projector)) in ollama::all(&settings.ollama_stores()) {
        models.push(Installed {
            name: format!("ollama:{name}"),
            origin: Origin::Ollama,
            files: [model].into_iter().chain(projector).collect(),
            sources: Vec::new(),
        });
    }
    models.sort_by(|a, b| a.name.cmp(&b.name));
    // The same GGUF in several snapshots is one model, whose newest copy comes first.
    models.dedup_by(|older, newer| {
        let is_same = older.name == newer.name;
        if is_same {
            newer.files.append(&mut older.files);
        }
        is_same
    });
    Ok(models)
}

fn downloads(held: &CachedRepository) -> Vec<Installed> {
    let mut models = Vec::new();
    for (snapshot, names) in &held.snapshots {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let ggufs = Ggufs::among(&names);
        for gguf in ggufs.runnable() {
            let name = match ggufs.label_of(gguf) {
                Some(label) => format!("{}:{label}", held.name),
                None => format!("{}/{}", held.name, gguf.parts[0]),
            };
            let companions = [Companion::Projector, Companion::DraftHead]
                .map(|kind| companion::in_repository(kind, &ggufs, gguf.parts[0]));
            let parts = (gguf.parts.iter().copied()).chain(companions.into_iter().flatten());
            models.push(Installed {
                name,
                origin: Origin::Download,
                files: parts.map(|part| snapshot.join(part)).collect(),
                sources: Vec::new(),
            });
        }
    }
    models
}

fn title(import: &Path) -> String {
    file_name(&import.with_extension(""))
}

fn with_projector(import: &Path) -> Vec<PathBuf> {
    [import.to_owned()]
        .into_iter()
        .chain(companion::of_import(import))
        .collect()
}

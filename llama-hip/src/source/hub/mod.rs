//! Hugging Face: ask what `main` holds, choose the files, and download those that the cache lacks.
//! When the hub gives no answer, choose among the files in the cache.

mod cache;
mod choice;
mod client;
mod download;

use std::path::PathBuf;

use super::settings::Settings;
use crate::SourceError;
use crate::store::Reporter;
use cache::Cache;
use choice::Choice;
use client::{Client, Listing};

pub(super) enum Fetched {
    Gguf(PathBuf),
    Safetensors(PathBuf),
}

pub(super) fn fetch(
    repository: &str,
    quantization: Option<&str>,
    settings: &Settings,
    reporter: &mut Reporter<'_>,
) -> Result<Fetched, SourceError> {
    let root = settings.hub_cache()?;
    let cache = Cache::new(&root, repository);
    let cached = cache.snapshots().into_iter().find_map(|snapshot| {
        let files = cache::files(&snapshot);
        let files: Vec<_> = files.iter().map(String::as_str).collect();
        Some(located(
            &choice::choose(repository, &files, quantization).ok()?,
            snapshot,
        ))
    });
    if settings.is_offline() {
        let name = quantization.map_or(repository.to_owned(), |quantization| {
            format!("{repository}:{quantization}")
        });
        return cached.ok_or(SourceError::Offline { name, cache: root });
    }

    let client = Client::new(settings, repository)?;
    match (client.list(cached.is_some()), cached) {
        (Ok(listing), _) => update(&client, &cache, &listing, quantization, reporter),
        (Err(error), None) => Err(error),
        (Err(error), Some(cached)) => {
            tracing::info!(%error, "using the cached copy of {repository}");
            Ok(cached)
        }
    }
}

fn update(
    client: &Client,
    cache: &Cache,
    listing: &Listing,
    quantization: Option<&str>,
    reporter: &mut Reporter<'_>,
) -> Result<Fetched, SourceError> {
    let paths: Vec<_> = listing.files.keys().map(String::as_str).collect();
    let choice = choice::choose(&client.repository, &paths, quantization)?;
    let snapshot = cache.snapshot(&listing.commit);
    let mut downloaded = Vec::new();
    for &path in choice.files() {
        let file = &listing.files[path];
        let mut local = snapshot.join(path);
        if !file.is_at(&local) {
            local = download::blob(client, cache, &listing.commit, file, reporter)?;
            downloaded.push(file);
        }
        if path == choice::CONFIG {
            check_importable(&client.repository, &local, quantization)?;
        }
    }
    // Linked last, so that an interruption leaves no snapshot that passes for a whole model.
    cache.link(&listing.commit, &downloaded, reporter)?;
    Ok(located(&choice, snapshot))
}

/// Spares a download of gigabytes that would then be refused.
#[cfg(feature = "import")]
fn check_importable(
    _: &str,
    config: &std::path::Path,
    quantization: Option<&str>,
) -> Result<(), SourceError> {
    crate::import::check(config, quantization)
}

#[cfg(not(feature = "import"))]
fn check_importable(
    repository: &str,
    _: &std::path::Path,
    _: Option<&str>,
) -> Result<(), SourceError> {
    Err(SourceError::FeatureDisabled {
        name: format!("hf:{repository}"),
        feature: "import",
    })
}

fn located(choice: &Choice<'_>, snapshot: PathBuf) -> Fetched {
    match choice {
        Choice::Gguf(parts) => Fetched::Gguf(snapshot.join(parts[0])),
        Choice::Safetensors(_) => Fetched::Safetensors(snapshot),
    }
}

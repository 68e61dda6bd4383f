//! Hugging Face: ask what a revision holds, choose the files, and download those that the cache
//! lacks. When that cannot be done, use what an earlier fetch left.

mod background;
mod cache;
mod checksum;
mod client;
mod download;
#[cfg(feature = "import")]
mod headers;
#[cfg(feature = "import")]
mod held;
mod listing;
mod local;
mod model;
mod rate_limit;
mod update;
#[cfg(feature = "import")]
mod variant;

use std::path::{Path, PathBuf};

use super::choice::Ggufs;
use super::companion::{self, Companion};
use super::hub_name::HubName;
use super::settings::Settings;
use crate::SourceError;
use crate::store::Reporter;
use client::Client;
#[cfg(feature = "import")]
pub(super) use held::{CachedRepository, all_held};
use listing::Listing;
use local::LocalCopies;
#[cfg(feature = "import")]
pub use variant::Variant;
#[cfg(feature = "import")]
pub(super) use variant::variants;

pub(super) fn fetch(
    name: &HubName,
    settings: &Settings,
    wants_projector: bool,
    reporter: &mut Reporter<'_>,
) -> Result<PathBuf, SourceError> {
    let root = settings.hub_cache()?;
    let local = LocalCopies::new(name, &root, settings, wants_projector);
    if settings.is_offline() {
        return local.open(Some(reporter))?.ok_or(SourceError::Offline {
            name: name.to_string(),
            cache: root,
        });
    }

    let ready = local.open(None).ok().flatten();
    let client = Client::new(settings, &name.repository, ready.is_some())?;
    let (error, is_reached) = match Listing::get(&client, name.revision.as_deref(), reporter) {
        Ok(listing) => match update::run(&client, &local, &listing, ready.as_deref(), reporter) {
            Ok(path) => return Ok(path),
            Err(error) => (error, true),
        },
        Err(error) => (error, false),
    };
    let earlier = match error {
        // The name is at fault, and an older copy would hide that.
        SourceError::Quantization { .. }
        | SourceError::NoModel { .. }
        | SourceError::NoFile { .. }
        | SourceError::Cancelled => None,
        // What was downloaded earlier may still need its import.
        SourceError::Network { .. } | SourceError::RepositoryUnavailable { .. } => {
            match local.open(Some(reporter)) {
                Err(SourceError::Cancelled) => return Err(SourceError::Cancelled),
                opened => opened.ok().flatten(),
            }
        }
        _ => ready.filter(|path| path.exists()),
    };
    match earlier {
        Some(_) if is_reached => tracing::warn!(%error, "using an earlier copy of {name}"),
        Some(_) => tracing::info!(%error, "using the cached copy of {name}"),
        None => {}
    }
    earlier.ok_or(error)
}

/// The one in the snapshot that holds `model`.
pub(super) fn companion_of(kind: Companion, model: &Path) -> Option<PathBuf> {
    let is_snapshot = |folder: &&Path| {
        folder
            .parent()
            .is_some_and(|parent| parent.ends_with("snapshots"))
    };
    let snapshot = model.ancestors().find(is_snapshot)?;
    let files = cache::files(snapshot);
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    let model = ggml_hip_layout::files::slashed(model.strip_prefix(snapshot).ok()?);
    Some(snapshot.join(companion::in_repository(
        kind,
        &Ggufs::among(&files),
        &model,
    )?))
}

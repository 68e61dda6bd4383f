//! Brings the cache up to what the hub lists.

use std::fs;
use std::path::{Path, PathBuf};

use super::client::Client;
use super::listing::{Listing, RemoteFile};
use super::local::LocalCopies;
use super::model::{CONFIG, Model};
use super::{checksum, download};
use crate::source::choice::Ggufs;
use crate::source::companion::{self, Companion};
use crate::source::importer::Importer;
use crate::store::{Reporter, files};
use crate::{FetchProgress, FetchStage, ModelInfo, SourceError};

/// The model's GGUF. `sound` is a file whose header has been read already.
pub(super) fn run(
    client: &Client,
    local: &LocalCopies<'_>,
    listing: &Listing,
    sound: Option<&Path>,
    reporter: &mut Reporter<'_>,
) -> Result<PathBuf, SourceError> {
    let paths: Vec<_> = listing.files.keys().map(String::as_str).collect();
    let model = Model::choose(local.name, &paths)?;
    let update = Update {
        client,
        local,
        listing,
        snapshot: local.cache.snapshot(&listing.commit),
    };
    let attempt = |reporter: &mut Reporter<'_>| match &model {
        Model::Gguf(parts) => update.gguf(parts, sound, reporter),
        Model::Safetensors { settings, .. } => update.import(settings, &model.files(), reporter),
    };
    match attempt(reporter) {
        Err(SourceError::Gguf(_) | SourceError::Damaged { .. })
            if update.discard_damaged(&model.files(), reporter)? =>
        {
            attempt(reporter)
        }
        result => result,
    }
}

struct Update<'a> {
    client: &'a Client,
    local: &'a LocalCopies<'a>,
    listing: &'a Listing,
    snapshot: PathBuf,
}

impl Update<'_> {
    fn gguf(
        &self,
        parts: &[&str],
        sound: Option<&Path>,
        reporter: &mut Reporter<'_>,
    ) -> Result<PathBuf, SourceError> {
        let paths: Vec<_> = self.listing.files.keys().map(String::as_str).collect();
        let ggufs = Ggufs::among(&paths);
        let projector = self.local.wants_projector.then_some(Companion::Projector);
        let kinds = projector.into_iter().chain([Companion::DraftHead]);
        let companions = Vec::from_iter(
            kinds.filter_map(|kind| companion::in_repository(kind, &ggufs, parts[0])),
        );
        let mut overall = self.overall(&[parts, &companions].concat());
        self.fill_counting(parts, &mut overall, reporter)?;
        let path = self.snapshot.join(parts[0]);
        if sound != Some(&path) {
            ModelInfo::read(&path)?;
        }
        for file in companions {
            match self.fill_counting(&[file], &mut overall, reporter) {
                Err(SourceError::Cancelled) => return Err(SourceError::Cancelled),
                Err(error) => tracing::warn!(%error, "going on without {file}"),
                Ok(()) => {}
            }
        }
        Ok(path)
    }

    fn import(
        &self,
        settings: &[&str],
        all: &[&str],
        reporter: &mut Reporter<'_>,
    ) -> Result<PathBuf, SourceError> {
        let importer = self.local.importer()?;
        let name_of = |paths: &[&str]| {
            let checksums = paths.iter().map(|&path| &self.listing.files[path].checksum);
            checksums.fold(self.local.name.repository.clone(), |text, checksum| {
                text + " " + checksum
            })
        };
        let (contents, is_whole) = (name_of(all), self.missing(all).is_empty());
        let lacks_weights = !self.missing(&all[settings.len()..]).is_empty();
        let recalled = (!is_whole).then(|| importer.recall(&contents)).flatten();
        // An earlier release's import has the same tensors, which spares a download of the weights.
        let recall_earlier = || {
            let mut earlier = importer
                .fetched_earlier(all)
                .into_iter()
                .filter(|_| lacks_weights);
            earlier.find_map(|files| importer.recall(&name_of(&files)))
        };
        let path = if let Some(path) = recalled.clone().filter(|it| importer.is_checked(it)) {
            path
        } else if let Some(path) = recalled.or_else(recall_earlier) {
            self.fill_snapshot(settings, reporter)?;
            importer.upgrade(path, &self.snapshot, reporter)?
        } else {
            if !is_whole {
                // An import from a snapshot that lacks settings may be another model.
                let [.., first_settings] = importer.fetched_earlier(settings);
                if lacks_weights
                    && self.missing(&first_settings).is_empty()
                    && importer.find(&self.snapshot).is_some()
                {
                    return importer.import(&self.snapshot, reporter);
                }
                self.check(&importer, settings, reporter)?;
            }
            self.fill_snapshot(all, reporter)?;
            importer.import(&self.snapshot, reporter)?
        };
        importer.remember(&contents, &path);
        importer.remember(&self.local.origin(), &path);
        Ok(path)
    }

    /// Spares a download of gigabytes that would then be refused.
    fn check(
        &self,
        importer: &Importer,
        settings: &[&str],
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        let folder = self.local.cache.scratch()?;
        for &path in settings {
            let mut local = self.snapshot.join(path);
            if let [file] = self.missing(&[path])[..] {
                local = self.blob(file, reporter)?;
            }
            let copy = folder.path().join(path);
            files::create_parent(&copy)?;
            fs::copy(local, &copy).map_err(SourceError::io("write", &copy))?;
            if path == CONFIG {
                importer.check_config(folder.path())?;
            }
        }
        importer.check_settings(folder.path())
    }

    fn fill_snapshot(
        &self,
        paths: &[&str],
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        self.fill_counting(paths, &mut self.overall(paths), reporter)
    }

    /// The bytes of these files that are in the snapshot, and all of their bytes.
    fn overall(&self, paths: &[&str]) -> (u64, u64) {
        let sizes = paths.iter().map(|&path| self.listing.files[path].size);
        let lacking = self.missing(paths).into_iter().map(|file| file.size);
        let total = sizes.fold(0, u64::saturating_add);
        (total - lacking.fold(0, u64::saturating_add), total)
    }

    /// Fetches a part of the download that `overall` counts.
    fn fill_counting(
        &self,
        paths: &[&str],
        overall: &mut (u64, u64),
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        let missing = self.missing(paths);
        download::check_room(&self.local.cache, &missing)?;
        for file in &missing {
            let ((before, total), mut received) = (*overall, 0);
            let mut report = |mut progress: FetchProgress<'_>| {
                if progress.stage == FetchStage::Download {
                    received = progress.done;
                }
                progress.overall = Some((before.saturating_add(received), total));
                reporter.0(progress)
            };
            self.blob(file, &mut Reporter(&mut report))?;
            overall.0 = before.saturating_add(file.size);
        }
        // Linked last, so that an interruption leaves no snapshot that passes for a whole model.
        (self.local.cache).link(&self.listing.commit, &missing, reporter)
    }

    fn missing(&self, paths: &[&str]) -> Vec<&RemoteFile> {
        (paths.iter().map(|&path| &self.listing.files[path]))
            .filter(|file| !file.is_at(&self.snapshot.join(&file.path)))
            .collect()
    }

    fn blob(&self, file: &RemoteFile, reporter: &mut Reporter<'_>) -> Result<PathBuf, SourceError> {
        let (cache, commit) = (&self.local.cache, &self.listing.commit);
        download::blob(self.client, cache, commit, file, reporter)
    }

    /// Deletes the files that no longer have their checksum, and tells whether there were any.
    /// A file that is faulty on the hub too is not worth another download.
    fn discard_damaged(
        &self,
        paths: &[&str],
        reporter: &mut Reporter<'_>,
    ) -> Result<bool, SourceError> {
        let cache = &self.local.cache;
        let mut is_any = false;
        for file in paths.iter().map(|&path| &self.listing.files[path]) {
            let _lock = cache.lock(&file.checksum, &file.path, reporter)?;
            let mut copies = vec![cache.blob(file), self.snapshot.join(&file.path)];
            copies.retain(|copy| file.is_at(copy));
            copies.dedup_by_key(|copy| copy.canonicalize().ok());
            for copy in copies {
                if checksum::of(&copy, file, reporter)? != file.checksum {
                    tracing::warn!("the cached {} is damaged; fetching it again", file.path);
                    fs::remove_file(&copy).map_err(SourceError::io("delete", &copy))?;
                    is_any = true;
                }
            }
        }
        Ok(is_any)
    }
}

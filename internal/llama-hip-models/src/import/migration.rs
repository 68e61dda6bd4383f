//! Finds and upgrades the imports of earlier releases.
//!
//! Such an import keeps its name and its tensors, and gets a new header if today's would differ. That
//! takes the model's settings and not its weights. Its name and its record of origin may follow fewer
//! files than today's do, and the oldest have no record.

use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;

use super::conversion::Description;
use super::folder::{Folder, TEMPLATES, fingerprint};
use super::importer::Importer;
use super::metadata::Metadata;
use super::scratch::{CONVERTING, Scratch};
use super::{shards, writer};
use crate::gguf::{PROJECTOR_ENDING, RawHeader};
use crate::store::{Reporter, files};
use crate::{FetchStage, SourceError};

/// What each release began to fetch, the latest first. An import is remembered by the checksums of
/// the files that its release knew. None of them changes a tensor.
const LATER_SETTINGS: [&[&str]; 2] = [
    &[
        "adapter_config.json",
        "additional_chat_templates/default.jinja",
        "additional_chat_templates/tool_use.jinja",
        "processor_config.json",
        "special_tokens_map.json",
    ],
    &[
        "chat_template.json",
        "config_sentence_transformers.json",
        "preprocessor_config.json",
    ],
];

impl Importer {
    /// Gives an import of the folder's weights the metadata of its settings. If that cannot be done,
    /// the import still serves as it is.
    pub fn upgrade(
        &self,
        imported: PathBuf,
        path: &Path,
        reporter: &mut Reporter<'_>,
    ) -> Result<PathBuf, SourceError> {
        let folder = Folder(path);
        self.record(&imported, folder)?;
        if !self.upgrades || self.revisions.is_current(&imported, folder)? {
            return Ok(imported);
        }
        self.revisions.forget(&imported);
        let mut upgrade = || {
            let (model, projector) =
                Description::read(folder, &self.title, self.format)?.complete()?;
            if let Some(projector) = projector {
                self.rewrite(&sibling(&imported, PROJECTOR_ENDING), projector, reporter)?;
            }
            self.rewrite(&imported, model, reporter)?;
            self.revisions.mark(&imported, folder)
        };
        match upgrade() {
            Err(SourceError::Cancelled) => return Err(SourceError::Cancelled),
            Err(error) => {
                tracing::warn!(%error, "using the earlier import of {} as it is", self.title)
            }
            Ok(()) => {}
        }
        Ok(imported)
    }

    /// A process that has the file loaded keeps the old one.
    fn rewrite(
        &self,
        path: &Path,
        mut metadata: Metadata,
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        let old = RawHeader::read(path)?;
        metadata.quantized_as(&old);
        if metadata.is_all_of(&old) {
            return Ok(());
        }
        let _lock = files::lock(&sibling(path, "lock"), &self.title, reporter)?;
        let old = RawHeader::read(path)?;
        if metadata.is_all_of(&old) {
            return Ok(());
        } else if !metadata.fits(&old) {
            return Err(SourceError::damaged(
                path,
                "its tensors do not fit the model's settings",
            ));
        }
        let made = Scratch(sibling(path, CONVERTING));
        writer::rewrite(&made.0, &metadata, (path, &old), &mut |done, total| {
            reporter.report(FetchStage::Import, &self.title, done, total)
        })?;
        match path == sibling(path, PROJECTOR_ENDING) {
            true => crate::gguf::validate_projector(&made.0)?,
            false => drop(crate::gguf::validate(&made.0)?),
        }
        files::publish(&made.0, path)
    }

    /// An import with no recorded origin is taken for the folder's when it is the only one that has
    /// the folder's title and configuration, and is newer than all its settings.
    pub(super) fn unrecorded(&self, folder: Folder<'_>) -> Option<PathBuf> {
        let is_known = |origin: &String| self.origins.latest(origin).is_some();
        if shards::are_present(folder) || folder.origins().ok()?.iter().any(is_known) {
            return None;
        }
        let description = Description::read(folder, &self.title, self.format).ok()?;
        let changed = folder.settings_changed()?;
        let (prefix, suffix) = (self.prefix(), self.suffix());
        let recorded = self.origins.all();
        let fitting = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let stem = name.strip_suffix(&suffix)?;
            let fits = stem.starts_with(&prefix)
                && !recorded.contains(stem)
                && entry.metadata().ok()?.modified().ok()? >= changed
                && RawHeader::read(&entry.path())
                    .is_ok_and(|it| description.metadata.is_within(&it));
            fits.then(|| entry.path())
        };
        let entries = fs::read_dir(&self.imports).ok()?.flatten();
        let [imported]: [PathBuf; 1] = entries
            .filter_map(fitting)
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        tracing::info!(
            "the weights in {} are gone; using {}, which has their name and configuration",
            folder.0.display(),
            imported.display()
        );
        Some(imported)
    }

    /// Those that any release would have given the folder; today's first. One marked prompts with a `p`.
    pub(super) fn stems(&self, folder: Folder<'_>) -> Result<Vec<String>, SourceError> {
        let both = |fingerprint: String| ["", "p"].map(|mark| self.prefix() + &fingerprint + mark);
        Ok(folder.fingerprints()?.into_iter().flat_map(both).collect())
    }

    /// Those of a repository's `files` that each earlier release fetched, the latest first.
    #[cfg(feature = "hub")]
    pub fn fetched_earlier<'a>(&self, files: &[&'a str]) -> [Vec<&'a str>; 2] {
        let mut files = files.to_vec();
        LATER_SETTINGS.map(|added| {
            files.retain(|file| !added.contains(file));
            files.clone()
        })
    }
}

impl Folder<'_> {
    /// Each changes when a file is edited or replaced, without a pass over the weights. They follow
    /// links, so a hub commit that leaves the model's blobs alone keeps them. Today's comes first.
    pub fn fingerprints(self) -> Result<Vec<String>, SourceError> {
        self.inputs().map(fingerprints)
    }

    /// Each tells this folder and its settings from any other, with or without the weights.
    /// Today's comes first.
    pub fn origins(self) -> Result<Vec<String>, SourceError> {
        let path = fs::canonicalize(self.0).map_err(SourceError::io("read", self.0))?;
        let origin = |settings| format!("{} {settings}", path.display());
        Ok((fingerprints(self.settings()?).into_iter().map(origin)).collect())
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
    inputs.retain(|path| !LATER_SETTINGS[0].contains(&&*file_name(path)));
    all.push(fingerprint(&inputs));
    all.dedup();
    all
}

/// The file with the stem of `STEM.FORMAT.gguf`, and this ending.
fn sibling(import: &Path, ending: &str) -> PathBuf {
    import.with_extension("").with_extension(ending)
}

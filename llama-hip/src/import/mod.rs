//! Converts a folder that transformers saved into a GGUF file, once.
//!
//! The folder's files become a configuration, a tokenizer and a list of tensors, each checked before
//! anything is written. What llama.cpp would compute differently is refused by name.
//!
//! An import by an earlier release keeps its name and its tensors, and gets a new header if today's
//! would differ. That takes the settings and not the weights.

mod config;
mod conversion;
mod convert;
mod folder;
mod format;
mod generation;
mod layout;
mod metadata;
mod neutral;
mod origins;
mod pooling;
mod pretokenizer;
mod quantize;
mod revisions;
mod rope;
mod scratch;
mod sentence;
mod shards;
mod templates;
mod tensors;
mod tokenizer;
mod vision;
mod vocabulary;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use crate::gguf::{PROJECTOR_ENDING, RawHeader};
use crate::store::{Reporter, files};
use crate::{FetchStage, GgufError, SourceError};
use conversion::Description;
use folder::Folder;
use format::Format;
use metadata::Metadata;
use origins::Origins;
use revisions::Revisions;
use scratch::{CONVERTING, QUANTIZING, Scratch};

/// The folder in the cache. Raise it when the same input would give other tensors.
const LAYOUT_VERSION: &str = "v1";

/// Makes and finds the imports of one model in one format: `TITLE-FINGERPRINT.FORMAT.gguf`. All
/// formats share any projector.
pub(crate) struct Importer {
    title: String,
    format: Format,
    imports: PathBuf,
    origins: Origins,
    revisions: Revisions,
    /// Otherwise an earlier release's import is given as it is.
    pub upgrades: bool,
}

impl Importer {
    pub fn new(
        title: &str,
        quantization: Option<&str>,
        cache: PathBuf,
    ) -> Result<Self, SourceError> {
        Ok(Self {
            title: title.to_owned(),
            format: Format::parse(quantization)?,
            imports: cache.join(LAYOUT_VERSION),
            origins: Origins(cache.join("origins").join(LAYOUT_VERSION)),
            revisions: Revisions(cache.join("revisions").join(LAYOUT_VERSION)),
            upgrades: true,
        })
    }

    /// The folder's import, if it has one. Its weights may have been deleted since.
    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        let folder = Folder(path);
        self.recorded(folder).or_else(|| self.unrecorded(folder))
    }

    /// The folder's import, made or upgraded if need be.
    pub fn import(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<PathBuf, SourceError> {
        let (folder, title) = (Folder(path), &self.title);
        if let Some(imported) = self.recorded(folder) {
            return self.upgrade(imported, path, reporter);
        }
        // It is only likely to be this folder's, so it does not get its settings.
        if let Some(imported) = self.unrecorded(folder) {
            return Ok(imported);
        }
        let stem = self.stem(folder)?;
        let description = Description::read(folder, title, self.format)?;
        let entry = |suffix: &str| self.imports.join(format!("{stem}.{suffix}"));
        let _lock = files::lock(&entry("lock"), title, reporter)?;
        if let Some(imported) = self.finished(&stem) {
            return Ok(imported);
        }
        scratch::sweep(&self.imports);
        let (conversion, projector) = description.plan()?;
        let mut made = Scratch(entry(CONVERTING));
        if let Some(projector) = projector {
            projector.write(&made.0, title, reporter)?;
            files::publish(&made.0, &entry(PROJECTOR_ENDING))?;
        }
        conversion.write(&made.0, title, reporter)?;
        crate::gguf::validate(&made.0).map_err(|error| match error {
            GgufError::Malformed { reason, .. } => SourceError::damaged(path, reason),
            error => error.into(),
        })?;
        if self.format.is_quantized() {
            reporter.report(FetchStage::Quantize, title, 0, 0)?;
            let quantized = Scratch(entry(QUANTIZING));
            quantize::quantize(&made.0, &quantized.0, self.format)?;
            made = quantized;
        }
        let imported = self.imports.join(stem.clone() + &self.suffix());
        files::publish(&made.0, &imported)?;
        self.record(&imported, folder)?;
        self.revisions.mark(&imported, folder)?;
        Ok(imported)
    }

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

    /// The import that has the fingerprint of the folder's files or, without its weights, its origin.
    fn recorded(&self, folder: Folder<'_>) -> Option<PathBuf> {
        let stems = self.stems(folder).ok()?;
        let present = stems.iter().find_map(|stem| self.finished(stem));
        if present.is_some() || shards::are_present(folder) {
            return present.inspect(|imported| drop(self.record(imported, folder)));
        }
        let origins = folder.origins().ok()?;
        (origins.iter()).find_map(|origin| self.recall(origin))
    }

    fn record(&self, imported: &Path, folder: Folder<'_>) -> Result<(), SourceError> {
        self.remember(&folder.origins()?[0], imported);
        Ok(())
    }

    /// The import that was last remembered under this origin.
    pub fn recall(&self, origin: &str) -> Option<PathBuf> {
        self.finished(&self.origins.latest(origin)?)
    }

    pub fn remember(&self, origin: &str, imported: &Path) {
        let name = imported.file_name().unwrap_or_default().to_string_lossy();
        if let Some(stem) = name.strip_suffix(&self.suffix()) {
            self.origins.add(origin, stem);
        }
    }

    /// An import with no recorded origin is taken for the folder's when it is the only one that has
    /// the folder's title and configuration, and is newer than all its settings.
    fn unrecorded(&self, folder: Folder<'_>) -> Option<PathBuf> {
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

    fn finished(&self, stem: &str) -> Option<PathBuf> {
        let path = self.imports.join(format!("{stem}{}", self.suffix()));
        crate::ModelInfo::read(&path).is_ok().then_some(path)
    }

    /// Those that any release would have given the folder; today's first. One marked prompts with a `p`.
    fn stems(&self, folder: Folder<'_>) -> Result<Vec<String>, SourceError> {
        let both = |fingerprint: String| ["", "p"].map(|mark| self.prefix() + &fingerprint + mark);
        Ok(folder.fingerprints()?.into_iter().flat_map(both).collect())
    }

    /// A new format joins any others, since an origin leads to one stem.
    fn stem(&self, folder: Folder<'_>) -> Result<String, SourceError> {
        let (mut stems, files) = (
            self.stems(folder)?,
            ggml_hip_layout::files::list(&self.imports),
        );
        let is_taken = |stem: &String| {
            let start = format!("{stem}.");
            let names = files
                .iter()
                .map(|file| ggml_hip_layout::files::file_name(file));
            names
                .into_iter()
                .any(|name| name.starts_with(&start) && name.ends_with(".gguf"))
        };
        let place = stems.iter().position(is_taken).unwrap_or(0);
        Ok(stems.swap_remove(place))
    }

    fn prefix(&self) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "-._".contains(c);
        let title = self.title.chars().take(48);
        (title
            .map(|c| if is_plain(c) { c } else { '_' })
            .chain(['-']))
        .collect()
    }

    fn suffix(&self) -> String {
        format!(".{}.gguf", self.format.name)
    }
}

/// For a download, whose folder may be incomplete or gone.
#[cfg(feature = "hub")]
impl Importer {
    /// Refuses what [`import`](Self::import) would refuse for the folder's `config.json`.
    pub fn check_config(&self, path: &Path) -> Result<(), SourceError> {
        config::Config::read(&path.join("config.json")).map(drop)
    }

    /// Refuses what [`import`](Self::import) would refuse for any file but the weights.
    pub fn check_settings(&self, path: &Path) -> Result<(), SourceError> {
        Description::read(Folder(path), &self.title, self.format)?.check()
    }

    /// Whether the model embeds, and the folder does not say how it pools.
    pub fn guesses_pooling(&self, path: &Path) -> bool {
        let embeds = |config: config::Config| {
            config.architecture == config::Architecture::Bert
                && config.addition == config::Addition::Nothing
        };
        !path.join("modules.json").exists()
            && config::Config::read(&path.join("config.json")).is_ok_and(embeds)
    }

    /// The stems of the imports, in any format, that were remembered under this origin; the latest last.
    pub fn stems_under(&self, origin: &str) -> Vec<String> {
        self.origins.of(origin)
    }

    /// The same for a folder, and those that its files give.
    pub fn stems_of(&self, path: &Path) -> Vec<String> {
        let folder = Folder(path);
        let origins = folder.origins().unwrap_or_default();
        let recorded = origins
            .iter()
            .rev()
            .flat_map(|origin| self.origins.of(origin));
        let present = shards::are_present(folder).then(|| self.stems(folder).ok());
        let present = present.flatten().unwrap_or_default().into_iter().rev();
        recorded.chain(present).collect()
    }

    /// Whether this build has made the import or compared it with its settings.
    pub fn is_checked(&self, imported: &Path) -> bool {
        self.revisions.is_checked(imported)
    }
}

/// The file with the stem of `STEM.FORMAT.gguf`, and this ending.
fn sibling(import: &Path, ending: &str) -> PathBuf {
    import.with_extension("").with_extension(ending)
}

/// A finished import.
#[cfg(feature = "hub")]
pub(crate) struct Import {
    pub path: PathBuf,
    pub stem: String,
    pub format: String,
}

#[cfg(feature = "hub")]
pub(crate) fn all(cache: &Path) -> Vec<Import> {
    let import = |path: PathBuf| {
        let (stem, format) = path
            .file_name()?
            .to_str()?
            .strip_suffix(".gguf")?
            .rsplit_once('.')?;
        Format::parse(Some(format)).ok()?;
        Some(Import {
            stem: stem.to_owned(),
            format: format.to_owned(),
            path,
        })
    };
    let files = ggml_hip_layout::files::list(&cache.join(LAYOUT_VERSION));
    files.into_iter().filter_map(import).collect()
}

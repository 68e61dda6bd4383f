//! Converts a folder that transformers saved into a GGUF file, once.
//!
//! The folder's files become a configuration, a tokenizer and a list of tensors, each checked before
//! anything is written. What llama.cpp would compute differently is refused by name.

mod config;
mod conversion;
mod convert;
mod folder;
mod format;
mod layout;
mod metadata;
mod origins;
mod pooling;
mod pretokenizer;
mod prompts;
mod quantize;
mod rope;
mod shards;
mod tensors;
mod tokenizer;
mod vision;
mod vocabulary;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use crate::gguf::PROJECTOR_ENDING;
use crate::store::{Reporter, files};
use crate::{FetchStage, GgufError, SourceError};
use conversion::Description;
use folder::Folder;
use format::Format;
use origins::Origins;

/// The folder in the cache. Raise it when the same input would give a different file.
const LAYOUT_VERSION: &str = "v1";

/// Makes and finds the imports of one model in one format: `TITLE-FINGERPRINT.FORMAT.gguf`. All
/// formats share any projector.
pub(crate) struct Importer {
    title: String,
    format: Format,
    imports: PathBuf,
    origins: Origins,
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
        })
    }

    /// The folder's import, if it has one. Its weights may have been deleted since.
    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        let folder = Folder(path);
        let (stem, origin) = (self.stem(folder).ok()?, folder.origin().ok()?);
        if let Some(imported) = self.finished(&stem) {
            self.origins.add(&origin, &stem);
            return Some(imported);
        }
        if shards::are_present(folder) {
            return None;
        }
        match self.origins.latest(&origin) {
            Some(stem) => self.finished(&stem),
            None => self.unrecorded(folder),
        }
    }

    /// The folder's import, made if need be.
    pub fn import(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<PathBuf, SourceError> {
        if let Some(imported) = self.find(path) {
            return Ok(imported);
        }
        let (folder, title) = (Folder(path), &self.title);
        let (stem, origin) = (self.stem(folder)?, folder.origin()?);
        let description = Description::read(folder, title, self.format)?;
        let entry = |suffix: &str| self.imports.join(format!("{stem}.{suffix}"));
        let _lock = files::lock(&entry("lock"), title, reporter)?;
        if let Some(imported) = self.finished(&stem) {
            return Ok(imported);
        }
        let (conversion, projector) = description.plan()?;
        let mut made = Scratch(entry("converting"));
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
            let quantized = Scratch(entry("quantizing"));
            quantize::quantize(&made.0, &quantized.0, self.format)?;
            made = quantized;
        }
        let imported = self.imports.join(stem.clone() + &self.suffix());
        files::publish(&made.0, &imported)?;
        self.origins.add(&origin, &stem);
        Ok(imported)
    }

    /// An import with no recorded origin is taken for the folder's when it is the only one that has
    /// the folder's title and configuration, and is newer than all its settings.
    fn unrecorded(&self, folder: Folder<'_>) -> Option<PathBuf> {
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
                && description.metadata.agrees_with(&entry.path());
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

    fn stem(&self, folder: Folder<'_>) -> Result<String, SourceError> {
        // The first release left prompts out, so its import of such a folder is made again.
        let has_prompts = !prompts::read(folder).is_empty();
        Ok(self.prefix() + &folder.fingerprint()? + if has_prompts { "p" } else { "" })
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
        Description::read(Folder(path), &self.title, self.format)?.check_tokenizer()
    }

    /// The stems of the imports, in any format, that were remembered under this origin; the latest last.
    pub fn stems_under(&self, origin: &str) -> Vec<String> {
        self.origins.of(origin)
    }

    /// The same for a folder, and the one that it would get now.
    pub fn stems_of(&self, path: &Path) -> Vec<String> {
        let recorded = Folder(path)
            .origin()
            .into_iter()
            .flat_map(|origin| self.origins.of(&origin));
        let present = shards::are_present(Folder(path)).then(|| self.stem(Folder(path)).ok());
        recorded.chain(present.flatten()).collect()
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

/// A file that must not outlive a failed import.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // It is gone already if it was published, and the next import overwrites any leftover.
        let _ = fs::remove_file(&self.0);
    }
}

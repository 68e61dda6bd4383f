//! Makes and finds the imports of one model.

use std::path::{Path, PathBuf};

#[cfg(feature = "hub")]
use super::config;
use super::conversion::Description;
use super::folder::Folder;
use super::format::Format;
use super::origins::Origins;
use super::revisions::Revisions;
use super::scratch::{CONVERTING, QUANTIZING, Scratch};
use super::{quantize, scratch, shards};
use crate::gguf::PROJECTOR_ENDING;
use crate::store::{Reporter, files};
use crate::{FetchStage, GgufError, Quantize, SourceError};

/// The folder in the cache. Raise it when the same input would give other tensors.
const LAYOUT_VERSION: &str = "v1";

/// Makes and finds the imports of one model in one format: `TITLE-FINGERPRINT.FORMAT.gguf`. All
/// formats share any projector.
pub(crate) struct Importer {
    pub(super) title: String,
    pub(super) format: Format,
    pub(super) imports: PathBuf,
    pub(super) origins: Origins,
    pub(super) revisions: Revisions,
    pub quantize: Option<Quantize>,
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
            quantize: None,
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
            quantize::quantize(self.quantize, &made.0, &quantized.0, self.format)?;
            made = quantized;
        }
        let imported = self.imports.join(stem.clone() + &self.suffix());
        files::publish(&made.0, &imported)?;
        self.record(&imported, folder)?;
        self.revisions.mark(&imported, folder)?;
        Ok(imported)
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

    pub(super) fn record(&self, imported: &Path, folder: Folder<'_>) -> Result<(), SourceError> {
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

    pub(super) fn finished(&self, stem: &str) -> Option<PathBuf> {
        let path = self.imports.join(format!("{stem}{}", self.suffix()));
        crate::ModelInfo::read(&path).is_ok().then_some(path)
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

    pub(super) fn prefix(&self) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "-._".contains(c);
        let title = self.title.chars().take(48);
        (title
            .map(|c| if is_plain(c) { c } else { '_' })
            .chain(['-']))
        .collect()
    }

    pub(super) fn suffix(&self) -> String {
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

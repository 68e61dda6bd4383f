//! A model's name, with the settings for fetching it.

use std::ffi::OsStr;
use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::bundled;
use super::companion::{self, Companion};
#[cfg(feature = "hub")]
use super::hub;
use super::name::Name;
use super::settings::Settings;
use super::{folder, importer, ollama};
use crate::gguf::ModelDefaults;
use crate::store::Reporter;
use crate::{FetchProgress, ModelInfo, Quantize, SourceError};

/// What `llama_hip::Source` wraps, and documents.
#[derive(Clone, Debug)]
pub struct Resolver {
    pub(super) name: Name,
    pub settings: Settings,
}

/// A model on this machine, as `Source::find` gives it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    /// Its GGUF.
    pub path: PathBuf,
    /// That, and any parts that follow it.
    pub parts: Vec<PathBuf>,
    /// Any projector that comes with it, under the `pictures` feature.
    pub projector: Option<PathBuf>,
    /// Its header, with any defaults that come with the name.
    pub info: ModelInfo,
}

impl Resolver {
    pub fn parse(name: &OsStr, quantize: Quantize) -> Result<Self, SourceError> {
        Ok(Self {
            name: Name::parse(name)?,
            settings: Settings {
                quantize: Some(quantize),
                ..Settings::default()
            },
        })
    }

    pub fn fetch(
        &self,
        progress: &mut dyn FnMut(FetchProgress<'_>) -> ControlFlow<()>,
    ) -> Result<PathBuf, SourceError> {
        let (path, _) = self.locate(self.settings.wants_projector, progress)?;
        ModelInfo::read(&path)?;
        Ok(path)
    }

    /// Its header and files, if those need no download and no import.
    pub fn find(&self) -> Result<Found, SourceError> {
        let mut offline = self.clone();
        offline.settings.offline = Some(true);
        offline.settings.only_looks = true;
        let located = offline.locate(self.settings.wants_projector, &mut |_| {
            ControlFlow::Break(())
        });
        let (path, projector) = located.map_err(|error| match error {
            SourceError::Cancelled | SourceError::Offline { .. } => SourceError::NotFetched {
                name: self.to_string(),
            },
            error => error,
        })?;
        let mut info = ModelInfo::read(&path)?;
        info.add_defaults(self.defaults()?);
        Ok(Found {
            parts: info.parts(&path),
            path,
            projector,
            info,
        })
    }

    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn variants(&self) -> Result<Vec<hub::Variant>, SourceError> {
        match &self.name {
            Name::Hub(name) => hub::variants(name, &self.settings, self.find().is_ok()),
            _ => Ok(Vec::new()),
        }
    }

    /// What parses as it, even where its path is no Unicode.
    pub fn spelling(&self) -> std::ffi::OsString {
        match &self.name {
            Name::Path { path, quantization } => {
                let tag = quantization.iter().map(|tag| format!(":{tag}"));
                [path.as_os_str(), OsStr::new(&String::from_iter(tag))].join(OsStr::new(""))
            }
            name => name.to_string().into(),
        }
    }

    /// The settings that come with the name, and not with the file.
    pub fn defaults(&self) -> Result<ModelDefaults, SourceError> {
        if let Some(entry) = bundled::find(&self.name)? {
            return Ok(entry.defaults);
        }
        match &self.name {
            Name::Ollama(name) => ollama::defaults(name, &self.settings.ollama_stores()),
            _ => Ok(ModelDefaults::default()),
        }
    }

    /// Fetches without the final check, for a caller that validates the files itself. Gives the
    /// model, and any projector that is wanted and comes with it.
    pub fn locate(
        &self,
        wants_projector: bool,
        progress: &mut dyn FnMut(FetchProgress<'_>) -> ControlFlow<()>,
    ) -> Result<(PathBuf, Option<PathBuf>), SourceError> {
        if let Some(entry) = bundled::find(&self.name)? {
            let projector =
                wants_projector.then(|| companion::beside(Companion::Projector, &entry.file));
            return Ok((entry.file, projector.flatten()));
        }
        let reporter = &mut Reporter(progress);
        let (model, projector) = match &self.name {
            Name::Path { path, quantization } if path.is_dir() => (
                folder::find(path, quantization.as_deref(), &self.settings, reporter)?,
                None,
            ),
            Name::Path {
                path,
                quantization: Some(format),
            } => {
                let title = path.file_stem().unwrap_or_default().to_string_lossy();
                let importer =
                    importer::new(&self.to_string(), &title, Some(format), &self.settings)?;
                (
                    importer.quantize_gguf(path, reporter)?,
                    companion::beside(Companion::Projector, path),
                )
            }
            Name::Path { path, .. } => (path.clone(), None),
            Name::Ollama(name) => ollama::find(name, &self.settings.ollama_stores())?,
            #[cfg(feature = "hub")]
            Name::Hub(name) => {
                let model = hub::fetch(name, &self.settings, wants_projector, reporter)?;
                let projector = hub::companion_of(Companion::Projector, &model);
                (model, projector)
            }
            #[cfg(not(feature = "hub"))]
            Name::Hub(_) => {
                return Err(SourceError::FeatureDisabled {
                    name: self.to_string(),
                    feature: "hub",
                });
            }
        };
        let projector = wants_projector
            .then(|| projector.or_else(|| companion::beside(Companion::Projector, &model)));
        Ok((model, projector.flatten()))
    }
}

impl fmt::Display for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

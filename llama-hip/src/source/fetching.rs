//! A model's name, with the settings for fetching it.

use std::ffi::OsStr;
use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::str::FromStr;

#[cfg(feature = "hub")]
use super::hub;
use super::name::Name;
use super::settings::{self, Settings};
use super::{folder, ollama, projector};
use crate::gguf::ModelDefaults;
use crate::store::Reporter;
use crate::{FetchProgress, ModelInfo, SourceError};

/// Where a model comes from.
///
/// | Name | Meaning | Cargo features |
/// |---|---|---|
/// | `FILE` | a GGUF file, or the first part of a split one | |
/// | `FOLDER[:QUANT]` | safetensors, imported once, else the GGUF in it | `import` for safetensors |
/// | `hf:OWNER/REPO[@REVISION][:QUANT]` | a GGUF on Hugging Face, else its safetensors | `hub`, and `import` for safetensors |
/// | `hf:OWNER/REPO[@REVISION]/FILE.gguf` | that file | `hub` |
/// | `https://huggingface.co/…`, `hf.co/…` | the repository or file at that address | as `hf:` |
/// | `ollama:NAME[:TAG]` | a model that Ollama has pulled | |
///
/// ```no_run
/// use std::ops::ControlFlow;
///
/// let source = llama_hip::Source::parse("hf:Qwen/Qwen3-8B-GGUF:Q4_K_M")?;
/// let path = source.fetch_with_progress(|progress| {
///     eprintln!("{}: {} of {} bytes", progress.name, progress.done, progress.total);
///     ControlFlow::Continue(())
/// })?;
/// # Ok::<(), llama_hip::SourceError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    name: Name,
    pub(super) settings: Settings,
}

/// A model on this machine, as [`Source::find`] gives it.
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

impl Source {
    /// Reads a model's name. Whatever exists as a path is that path, and so is any text that starts
    /// with none of `hf:`, `ollama:` and a web address.
    pub fn parse(name: impl AsRef<OsStr>) -> Result<Self, SourceError> {
        Ok(Self {
            name: Name::parse(name.as_ref())?,
            settings: Settings::default(),
        })
    }

    /// Downloads from this address, in place of `HF_ENDPOINT`.
    #[must_use]
    pub fn hub_endpoint(mut self, url: impl Into<String>) -> Self {
        self.settings.endpoint = Some(url.into());
        self
    }

    /// Signs in with this token, in place of `HF_TOKEN` or the one that `hf auth login` saved.
    #[must_use]
    pub fn hub_token(mut self, token: impl Into<String>) -> Self {
        self.settings.token = Some(settings::Token(token.into()));
        self
    }

    /// Keeps downloads in this folder, in place of `HF_HUB_CACHE`.
    #[must_use]
    pub fn hub_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.hub_cache = Some(folder.into());
        self
    }

    /// Whether to use only what is already downloaded, in place of `HF_HUB_OFFLINE`.
    #[must_use]
    pub fn offline(mut self, offline: bool) -> Self {
        self.settings.offline = Some(offline);
        self
    }

    /// Keeps imported models in this folder, in place of `models` in `LLAMA_HIP_CACHE`.
    #[must_use]
    pub fn import_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.import_cache = Some(folder.into());
        self
    }

    /// Looks for Ollama's models in this folder, in place of `OLLAMA_MODELS`.
    #[must_use]
    pub fn ollama_store(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.ollama_store = Some(folder.into());
        self
    }

    /// Downloads or imports the model if that has not been done, and returns its GGUF file, whose
    /// header and size have been checked. With the `pictures` feature, its projector is fetched too.
    pub fn fetch(&self) -> Result<PathBuf, SourceError> {
        self.fetch_with_progress(|_| ControlFlow::Continue(()))
    }

    /// [`fetch`](Self::fetch), with reports. A `Break` ends it with [`SourceError::Cancelled`], and
    /// the next call resumes the download. Reports keep coming while the hub is silent.
    pub fn fetch_with_progress(
        &self,
        mut progress: impl FnMut(FetchProgress<'_>) -> ControlFlow<()>,
    ) -> Result<PathBuf, SourceError> {
        let (path, _) = self.locate(cfg!(feature = "pictures"), &mut progress)?;
        ModelInfo::read(&path)?;
        Ok(path)
    }

    /// Its header and files, if those need no download and no import.
    pub fn find(&self) -> Result<Found, SourceError> {
        let mut offline = self.clone().offline(true);
        offline.settings.only_looks = true;
        let located = offline.locate(cfg!(feature = "pictures"), &mut |_| ControlFlow::Break(()));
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

    /// The settings that come with the name, and not with the file.
    pub(crate) fn defaults(&self) -> Result<ModelDefaults, SourceError> {
        match &self.name {
            Name::Ollama(name) => ollama::defaults(name, &self.settings.ollama_stores()),
            _ => Ok(ModelDefaults::default()),
        }
    }

    /// Fetches without the final check, for a caller that validates the files itself. Gives the
    /// model, and any projector that is wanted and comes with it.
    pub(crate) fn locate(
        &self,
        wants_projector: bool,
        progress: &mut dyn FnMut(FetchProgress<'_>) -> ControlFlow<()>,
    ) -> Result<(PathBuf, Option<PathBuf>), SourceError> {
        let reporter = &mut Reporter(progress);
        let (model, projector) = match &self.name {
            Name::Path { path, quantization } if path.is_dir() => (
                folder::find(path, quantization.as_deref(), &self.settings, reporter)?,
                None,
            ),
            Name::Path { path, .. } => (path.clone(), None),
            Name::Ollama(name) => ollama::find(name, &self.settings.ollama_stores())?,
            #[cfg(feature = "hub")]
            Name::Hub(name) => {
                let model = hub::fetch(name, &self.settings, wants_projector, reporter)?;
                let projector = hub::projector_of(&model);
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
        let projector = wants_projector.then(|| projector.or_else(|| projector::beside(&model)));
        Ok((model, projector.flatten()))
    }
}

/// A [`Source`], or a name or path that [`Source::parse`] reads.
pub trait ToSource {
    /// Reads the name, if it is one.
    fn to_source(&self) -> Result<Source, SourceError>;
}

impl<T: AsRef<OsStr>> ToSource for T {
    fn to_source(&self) -> Result<Source, SourceError> {
        Source::parse(self)
    }
}

impl ToSource for Source {
    fn to_source(&self) -> Result<Source, SourceError> {
        Ok(self.clone())
    }
}

impl ToSource for &Source {
    fn to_source(&self) -> Result<Source, SourceError> {
        Ok(Source::clone(self))
    }
}

impl FromStr for Source {
    type Err = SourceError;

    fn from_str(name: &str) -> Result<Self, SourceError> {
        Self::parse(name)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

//! A model's name. `llama-hip-models` does the work, with llama.cpp's quantiser passed in.

use std::ffi::OsStr;
use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::str::FromStr;

use llama_hip_models::{FetchProgress, Found, Resolver, SourceError};

use crate::native;

/// Where a model comes from.
///
/// | Name | Meaning | Cargo features |
/// |---|---|---|
/// | `FILE` | a GGUF file, or the first part of a split one | |
/// | `FILE:QUANT` | an F16, BF16 or F32 GGUF, quantised once | `import` |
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
pub struct Source(pub(crate) Resolver);

impl Source {
    /// Reads a model's name. Whatever exists as a path is that path, and so is any text that starts
    /// with none of `hf:`, `ollama:` and a web address.
    pub fn parse(name: impl AsRef<OsStr>) -> Result<Self, SourceError> {
        let mut resolver = Resolver::parse(name.as_ref(), |from, to, kind| {
            Ok(native::quantize(from, to, kind)?)
        })?;
        resolver.settings.wants_projector = cfg!(feature = "pictures");
        Ok(Self(resolver))
    }

    /// Downloads from this address, in place of `HF_ENDPOINT`.
    #[must_use]
    pub fn hub_endpoint(mut self, url: impl Into<String>) -> Self {
        self.0.settings.endpoint = Some(url.into());
        self
    }

    /// Signs in with this token, in place of `HF_TOKEN` or the one that `hf auth login` saved.
    #[must_use]
    pub fn hub_token(mut self, token: impl Into<String>) -> Self {
        self.0.settings.token = Some(llama_hip_models::Token(token.into()));
        self
    }

    /// Keeps downloads in this folder, in place of `HF_HUB_CACHE`.
    #[must_use]
    pub fn hub_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.settings.hub_cache = Some(folder.into());
        self
    }

    /// Whether to use only what is already downloaded, in place of `HF_HUB_OFFLINE`.
    #[must_use]
    pub fn offline(mut self, offline: bool) -> Self {
        self.0.settings.offline = Some(offline);
        self
    }

    /// Keeps imported models in this folder, in place of `models` in `LLAMA_HIP_CACHE`.
    #[must_use]
    pub fn import_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.settings.import_cache = Some(folder.into());
        self
    }

    /// Looks for Ollama's models in this folder, in place of `OLLAMA_MODELS`.
    #[must_use]
    pub fn ollama_store(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.settings.ollama_store = Some(folder.into());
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
        self.0.fetch(&mut progress)
    }

    /// Its header and files, if those need no download and no import.
    pub fn find(&self) -> Result<Found, SourceError> {
        self.0.find()
    }

    /// Reads a name as people type it, as the `llama-hip` command does. Where no such path exists,
    /// it means the one [installed](crate::installed) model that has it in its name, in any letter
    /// case; and `OWNER/REPO` means Hugging Face. Any other source is given back as it is.
    ///
    /// ```no_run
    /// let model = llama_hip::Model::load(llama_hip::Source::parse("smollm2")?.lookup()?)?;
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn lookup(&self) -> Result<Self, SourceError> {
        self.0.lookup().map(Self)
    }

    /// What [`parse`](Self::parse) reads as this source. Unlike its `Display`, it keeps a path that is no Unicode.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn to_os_string(&self) -> std::ffi::OsString {
        self.0.spelling()
    }

    /// Asks Hugging Face which quantisations the repository has, and downloads none. The smallest
    /// comes first. A name with a quantisation or a file gives only that, and a local one gives none.
    ///
    /// [`ModelOptions::estimate`](crate::ModelOptions::estimate) says how each would fit.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn variants(&self) -> Result<Vec<llama_hip_models::Variant>, SourceError> {
        self.0.variants()
    }

    /// As [`installed`](crate::installed), in the folders that are set for this source.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn installed(&self) -> Result<Vec<crate::Installed>, SourceError> {
        self.0.installed()
    }

    /// Plans to delete this download or import, but for any file that another model needs. With
    /// `keep_gguf`, only the downloaded safetensors of an import go.
    ///
    /// The name may also be one that [`installed`](crate::installed) gives. Ollama's models and your
    /// own files are refused.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn removal(&self, keep_gguf: bool) -> Result<crate::Removal, SourceError> {
        self.0.removal(keep_gguf)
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
        self.0.fmt(f)
    }
}

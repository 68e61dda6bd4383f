//! What can go wrong between a name and a file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use ggml_hip_layout::Diagnostic;

use super::GgufError;

/// Why a model's name led to no GGUF file.
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceError {
    /// The name fits none of the forms.
    #[non_exhaustive]
    InvalidName { name: String, form: &'static str },

    /// The source needs a Cargo feature that this build lacks.
    #[non_exhaustive]
    FeatureDisabled { name: String, feature: &'static str },

    /// A variable, or the option that stands in for it, is unusable.
    #[non_exhaustive]
    Setting {
        problem: &'static str,
        variable: &'static str,
        expected: &'static str,
    },

    /// The operating system refused a file operation.
    #[non_exhaustive]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    /// The file that the name leads to is no sound GGUF.
    Gguf(GgufError),

    /// The hub has no such repository, or hides it from this user.
    #[non_exhaustive]
    RepositoryUnavailable { repository: String, status: u16 },

    /// The hub could not be reached, or its answer broke off or made no sense.
    #[non_exhaustive]
    Network {
        what: String,
        host: String,
        cause: String,
    },

    /// Downloads are turned off, and the model is not in the cache.
    #[non_exhaustive]
    Offline { name: String, cache: PathBuf },

    /// A download differs from the checksum that the hub lists for it.
    #[non_exhaustive]
    ChecksumMismatch {
        file: String,
        expected: String,
        found: String,
    },

    /// The repository holds neither a GGUF nor safetensors.
    #[non_exhaustive]
    NoModel { repository: String },

    /// The repository has no such branch, tag or commit.
    #[non_exhaustive]
    NoRevision {
        repository: String,
        revision: String,
    },

    /// A GGUF file was named in a repository that has none.
    #[non_exhaustive]
    NoFile { repository: String, file: String },

    /// No file or format, or more than one, answers to the quantisation.
    #[non_exhaustive]
    Quantization {
        problem: String,
        choices: Vec<String>,
    },

    /// Ollama has not pulled the model.
    #[non_exhaustive]
    NotInOllama {
        name: String,
        searched: Vec<PathBuf>,
    },

    /// A folder was named that holds neither a transformers model nor a GGUF.
    #[non_exhaustive]
    NotAModelFolder { path: PathBuf },

    /// The model uses an architecture, tokenizer or option that cannot be brought over.
    #[non_exhaustive]
    Unsupported { what: String },

    /// One of a model's files is absent, malformed or at odds with the others.
    #[non_exhaustive]
    Damaged { path: PathBuf, reason: String },

    /// llama.cpp could not quantise the imported model.
    #[non_exhaustive]
    Quantize {
        quantization: &'static str,
        reason: String,
        fix: String,
    },

    /// The progress callback asked to stop.
    Cancelled,

    /// The model has not been downloaded or imported.
    #[non_exhaustive]
    NotFetched { name: String },

    /// The name is no path, and no part of an installed model's name.
    #[non_exhaustive]
    NotInstalled { name: String, nearest: Vec<String> },

    /// The name is a part of several installed models' names.
    #[non_exhaustive]
    Ambiguous { name: String, choices: Vec<String> },

    /// The download is larger than what is free on its disk.
    #[non_exhaustive]
    NoRoom {
        path: PathBuf,
        needed: u64,
        free: u64,
    },

    /// The model is not one that can be removed.
    #[non_exhaustive]
    NotRemovable {
        name: String,
        problem: &'static str,
        fix: &'static str,
    },
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic().fmt(f)
    }
}

impl std::error::Error for SourceError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { cause, .. } => Some(cause),
            Self::Gguf(error) => error.source(),
            _ => None,
        }
    }
}

impl From<GgufError> for SourceError {
    fn from(error: GgufError) -> Self {
        Self::Gguf(error)
    }
}

impl SourceError {
    #[doc(hidden)]
    pub fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::NotFetched { name } => Diagnostic::new(
                format!("{name} has not been downloaded or imported"),
                "fetch it first, as `llama-hip pull` does",
            ),
            Self::NotInstalled { name, nearest } => Diagnostic::new(
                format!("there is no file or installed model named {name:.200}"),
                match &nearest[..] {
                    [] => {
                        "use a name from `llama-hip list`, a path, or OWNER/REPO for Hugging Face"
                            .into()
                    }
                    names => format!("did you mean {}?", names.join(" or ")),
                },
            ),
            Self::Ambiguous { name, choices } => Diagnostic::new(
                format!(
                    "{} installed models have {name} in their names",
                    choices.len()
                ),
                format!("type more of one:\n  {}", choices.join("\n  ")),
            ),
            Self::NoRoom { path, needed, free } => Diagnostic::new(
                format!(
                    "the download needs {} MiB, and the disk of {} has {} MiB free",
                    needed.div_ceil(1 << 20),
                    path.display(),
                    free >> 20
                ),
                "free some space, as `llama-hip remove` does; take a smaller quantisation; or move downloads with HF_HUB_CACHE",
            ),
            Self::NotRemovable { name, problem, fix } => {
                Diagnostic::new(format!("cannot remove {name}: {problem}"), *fix)
            }
            Self::InvalidName { name, form } => Diagnostic::new(
                format!("{name:?} is not the name of a model"),
                format!("write {form}"),
            ),
            Self::FeatureDisabled { name, feature } => Diagnostic::new(
                format!(
                    "{name} needs llama-hip's `{feature}` feature, and this program was built without it"
                ),
                format!("cargo add llama-hip --features {feature}"),
            ),
            Self::Setting {
                problem,
                variable,
                expected,
            } => Diagnostic::new(*problem, format!("set {variable} to {expected}")),
            Self::Io {
                action,
                path,
                cause,
            } => Diagnostic::new(
                format!("cannot {action} {}: {cause}", path.display()),
                io_fix(cause),
            ),
            Self::Gguf(error) => error.diagnostic(),
            Self::RepositoryUnavailable { repository, status } => Diagnostic::new(
                format!(
                    "the hub answered {status} for {repository}: it does not exist, or is private or gated"
                ),
                "check the name; for a private or gated model, accept its terms and set HF_TOKEN",
            ),
            Self::Network { what, host, cause } => Diagnostic::new(
                format!("cannot get {what} from {host}: {cause}"),
                network_fix(cause),
            ),
            Self::Offline { name, cache } => Diagnostic::new(
                format!(
                    "{name} is not in {}, and downloads are turned off",
                    cache.display()
                ),
                "fetch it once without HF_HUB_OFFLINE",
            ),
            Self::ChecksumMismatch {
                file,
                expected,
                found,
            } => Diagnostic::new(
                format!(
                    "the download of {file} has the checksum {found} and not {expected}, so it was deleted"
                ),
                "try again; if it recurs, a mirror or proxy is altering the file",
            ),
            Self::NoModel { repository } => Diagnostic::new(
                format!("{repository} holds no complete GGUF or safetensors model"),
                "name a GGUF repository of the model",
            ),
            Self::NoRevision {
                repository,
                revision,
            } => Diagnostic::new(
                format!("{repository} has no branch, tag or commit {revision}"),
                "check what follows the @, or leave it out for main",
            ),
            Self::NoFile { repository, file } => Diagnostic::new(
                format!("{repository} has no {file} file, nor any other GGUF model"),
                "name a GGUF repository, or this one without the file",
            ),
            Self::Quantization { problem, choices } => Diagnostic::new(
                problem,
                format!(
                    "after the name and a colon, write one of: {}",
                    choices.join(", ")
                ),
            ),
            Self::NotInOllama { name, searched } => Diagnostic::new(
                format!("Ollama has no model {name} in {searched:?}"),
                format!("run `ollama pull {name}`, or set OLLAMA_MODELS to Ollama's models folder"),
            ),
            Self::NotAModelFolder { path } => Diagnostic::new(
                format!(
                    "{} is a folder without a config.json or a GGUF model",
                    path.display()
                ),
                "name a .gguf file, or a folder that transformers saved",
            ),
            Self::Unsupported { what } => Diagnostic::new(
                format!("{what} is not supported"),
                "use a GGUF of the model; llama.cpp's convert_hf_to_gguf.py makes one",
            ),
            Self::Damaged { path, reason } => Diagnostic::new(
                format!("{}: {reason}", path.display()),
                "correct that file, or download or save the model again",
            ),
            Self::Quantize {
                quantization,
                reason,
                fix,
            } => Diagnostic::new(format!("cannot quantise to {quantization}: {reason}"), fix),
            Self::Cancelled => Diagnostic::new(
                "fetching the model was cancelled",
                "fetch it again to resume",
            ),
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            action,
            path: path.into(),
            cause,
        }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn unsupported(what: impl Into<String>) -> Self {
        Self::Unsupported { what: what.into() }
    }
}

fn io_fix(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, or move downloads with HF_HUB_CACHE and imports with LLAMA_HIP_CACHE"
        }
        io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::FileTooLarge => {
            "move downloads to another disk with HF_HUB_CACHE, and imports with LLAMA_HIP_CACHE"
        }
        io::ErrorKind::NotFound => "download or copy all of the model's files again",
        _ => "check that path and its permissions",
    }
}

fn network_fix(cause: &str) -> &'static str {
    if cause.contains("certificate") {
        "check the clock, and have the system trust your network's certificate; on Linux, SSL_CERT_FILE can name it"
    } else if cause.contains("Too Many Requests") {
        "try again later, which resumes the download; with HF_TOKEN set, the hub allows more requests"
    } else {
        "try again, which resumes the download; HTTPS_PROXY sets a proxy and HF_ENDPOINT a mirror"
    }
}

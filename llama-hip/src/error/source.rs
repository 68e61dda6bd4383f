use std::io;
use std::path::{Path, PathBuf};

use crate::GgufError;

/// Why a model's name led to no GGUF file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum SourceError {
    /// The name fits none of the forms.
    #[error("{name:?} is not the name of a model\nfix: write {form}")]
    #[non_exhaustive]
    InvalidName { name: String, form: &'static str },

    /// The source needs a Cargo feature that this build lacks.
    #[error(
        "{name} needs llama-hip's `{feature}` feature, and this program was built without it\n\
         fix: cargo add llama-hip --features {feature}"
    )]
    #[non_exhaustive]
    FeatureDisabled { name: String, feature: &'static str },

    /// A variable, or the option that stands in for it, is unusable.
    #[error("{problem}\nfix: set {variable} to {expected}")]
    #[non_exhaustive]
    Setting {
        problem: &'static str,
        variable: &'static str,
        expected: &'static str,
    },

    /// The operating system refused a file operation.
    #[error("cannot {action} {}: {cause}\nfix: {}", path.display(), io_fix(cause))]
    #[non_exhaustive]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    /// The file that the name leads to is no sound GGUF.
    #[error(transparent)]
    Gguf(#[from] GgufError),

    /// The hub has no such repository, or hides it from this user.
    #[error(
        "the hub answered {status} for {repository}: it does not exist, or is private or gated\n\
         fix: check the name; for a private or gated model, accept its terms and set HF_TOKEN"
    )]
    #[non_exhaustive]
    RepositoryUnavailable { repository: String, status: u16 },

    /// The hub could not be reached, or its answer broke off or made no sense.
    #[error(
        "cannot get {what} from {host}: {cause}\n\
         fix: {}",
        network_fix(cause)
    )]
    #[non_exhaustive]
    Network {
        what: String,
        host: String,
        cause: String,
    },

    /// Downloads are turned off, and the model is not in the cache.
    #[error("{name} is not in {}, and downloads are turned off\nfix: fetch it once without HF_HUB_OFFLINE", cache.display())]
    #[non_exhaustive]
    Offline { name: String, cache: PathBuf },

    /// A download differs from the checksum that the hub lists for it.
    #[error(
        "the download of {file} has the checksum {found} and not {expected}, so it was deleted\n\
         fix: try again; if it recurs, a mirror or proxy is altering the file"
    )]
    #[non_exhaustive]
    ChecksumMismatch {
        file: String,
        expected: String,
        found: String,
    },

    /// The repository holds neither a GGUF nor safetensors.
    #[error(
        "{repository} holds no complete GGUF or safetensors model\nfix: name a GGUF repository of the model"
    )]
    #[non_exhaustive]
    NoModel { repository: String },

    /// No file or format, or more than one, answers to the quantisation.
    #[error("{problem}\nfix: after the name and a colon, write one of: {}", choices.join(", "))]
    #[non_exhaustive]
    Quantization {
        problem: String,
        choices: Vec<String>,
    },

    /// Ollama has not pulled the model.
    #[error(
        "Ollama has no model {name} in {searched:?}\n\
         fix: run `ollama pull {name}`, or set OLLAMA_MODELS to Ollama's models folder"
    )]
    #[non_exhaustive]
    NotInOllama {
        name: String,
        searched: Vec<PathBuf>,
    },

    /// A folder was named that holds no transformers model.
    #[error(
        "{} is a folder without a config.json\nfix: name a .gguf file, or a folder that transformers saved",
        path.display()
    )]
    #[non_exhaustive]
    NotAModelFolder { path: PathBuf },

    /// The model uses an architecture, tokenizer or option that cannot be brought over.
    #[error(
        "{what} is not supported\nfix: use a GGUF of the model; llama.cpp's convert_hf_to_gguf.py makes one"
    )]
    #[non_exhaustive]
    Unsupported { what: String },

    /// One of a model's files is absent, malformed or at odds with the others.
    #[error("{}: {reason}\nfix: correct that file, or download or save the model again", path.display())]
    #[non_exhaustive]
    Damaged { path: PathBuf, reason: String },

    /// llama.cpp could not quantise the imported model. The message is its error, with the fix.
    #[error("cannot quantise to {quantization}: {message}")]
    #[non_exhaustive]
    Quantize {
        quantization: &'static str,
        message: String,
    },

    /// The progress callback asked to stop.
    #[error("fetching the model was cancelled\nfix: fetch it again to resume")]
    Cancelled,
}

impl SourceError {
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
        io::ErrorKind::NotFound => "download or copy all of the model's files again",
        _ => "check that path and its permissions",
    }
}

fn network_fix(cause: &str) -> &'static str {
    if cause.contains("certificate") {
        "check the clock, and have the system trust your network's certificate; on Linux, SSL_CERT_FILE can name it"
    } else {
        "try again, which resumes the download; HTTPS_PROXY sets a proxy and HF_ENDPOINT a mirror"
    }
}

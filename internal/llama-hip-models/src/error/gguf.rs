//! What can be wrong with a GGUF file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use ggml_hip_layout::Diagnostic;

/// Why a file cannot be used as a GGUF model or adapter.
#[derive(Debug)]
#[non_exhaustive]
pub enum GgufError {
    /// Nothing exists at the path.
    #[non_exhaustive]
    NotFound { path: PathBuf },

    /// The operating system refused to read the file.
    #[non_exhaustive]
    Unreadable { path: PathBuf, cause: io::Error },

    /// The file has no bytes.
    #[non_exhaustive]
    Empty { path: PathBuf },

    /// The file is in some other format.
    #[non_exhaustive]
    NotGguf {
        path: PathBuf,
        found: &'static str,
        fix: &'static str,
    },

    /// The file is in a version of GGUF that llama.cpp does not read.
    #[non_exhaustive]
    UnsupportedVersion { path: PathBuf, version: u32 },

    /// The file ends before its contents do.
    #[non_exhaustive]
    Truncated {
        path: PathBuf,
        size: u64,
        needed: u64,
    },

    /// A tensor is stored in a format that the pinned llama.cpp does not have.
    #[non_exhaustive]
    UnknownTensorType {
        path: PathBuf,
        tensor: String,
        id: u32,
    },

    /// The contents contradict the format or each other.
    #[non_exhaustive]
    Malformed { path: PathBuf, reason: String },

    /// One file of a split model is absent.
    #[non_exhaustive]
    MissingPart { path: PathBuf, parts: u16 },

    /// A split model was named by a later part, or its first part was renamed.
    #[non_exhaustive]
    NotFirstPart {
        path: PathBuf,
        part: u32,
        parts: u16,
    },

    /// A LoRA adapter was given in place of a model.
    #[non_exhaustive]
    AdapterAsModel { path: PathBuf },

    /// A multimodal projector was given in place of a model.
    #[non_exhaustive]
    ProjectorAsModel { path: PathBuf },

    /// A draft head was given in place of a model.
    #[non_exhaustive]
    DraftHeadAsModel { path: PathBuf },

    /// Something else was given in place of a LoRA adapter.
    #[non_exhaustive]
    NotAdapter { path: PathBuf },

    /// Something else was given in place of a projector for pictures.
    #[non_exhaustive]
    NotProjector { path: PathBuf },
}

impl fmt::Display for GgufError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic().fmt(f)
    }
}

impl std::error::Error for GgufError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Unreadable { cause, .. } => Some(cause),
            _ => None,
        }
    }
}

impl GgufError {
    #[doc(hidden)]
    pub fn diagnostic(&self) -> Diagnostic {
        const COPY_AGAIN: &str = "download or copy the model again";
        let is = |path: &Path, state: &str, fix: &str| {
            Diagnostic::new(format!("{} is {state}", path.display()), fix)
        };
        match self {
            Self::NotFound { path } => Diagnostic::new(
                format!("there is no file {}", path.display()),
                "check the path; a model on Hugging Face is named hf:OWNER/REPO",
            ),
            Self::Unreadable { path, cause } => Diagnostic::new(
                format!("cannot read {}: {cause}", path.display()),
                "check the file's permissions and its disk",
            ),
            Self::Empty { path } => is(path, "empty", COPY_AGAIN),
            Self::NotGguf { path, found, fix } => {
                is(path, &format!("not a GGUF file: {found}"), fix)
            }
            Self::UnsupportedVersion { path, version } => Diagnostic::new(
                format!(
                    "{} has GGUF version {version}, and only little-endian versions 2 and 3 can be read",
                    path.display()
                ),
                "get a current conversion of the model",
            ),
            Self::Truncated { path, size, needed } => is(
                path,
                &format!("truncated: it has {size} bytes and needs at least {needed}"),
                COPY_AGAIN,
            ),
            Self::UnknownTensorType { path, tensor, id } => Diagnostic::new(
                format!(
                    "{}: tensor {tensor:?} has type {id}, which this llama.cpp does not know",
                    path.display()
                ),
                "choose a common quantisation of the model, such as Q4_K_M, or update llama-hip",
            ),
            Self::Malformed { path, reason } => is(
                path,
                &format!("damaged: {reason}"),
                "download or convert the model again",
            ),
            Self::MissingPart { path, parts } => Diagnostic::new(
                format!("{}, a part of a split model, is missing", path.display()),
                format!("put all {parts} parts in one folder"),
            ),
            Self::NotFirstPart { path, part, parts } => is(
                path,
                &format!("part {part} of a model split in {parts} files"),
                &format!("load the first part, whose name must end in -00001-of-{parts:05}.gguf"),
            ),
            Self::AdapterAsModel { path } => is(
                path,
                "a LoRA adapter, not a model",
                "load its base model and apply the adapter to that",
            ),
            Self::ProjectorAsModel { path } => is(
                path,
                "a vision or audio projector, not a language model",
                "load the GGUF without mmproj in its name",
            ),
            Self::DraftHeadAsModel { path } => is(
                path,
                "a draft head, which only speeds up another model",
                "load that model, and name this file as its draft",
            ),
            Self::NotProjector { path } => is(
                path,
                "not a projector for pictures",
                "name the model's `mmproj` file",
            ),
            Self::NotAdapter { path } => is(
                path,
                "not a LoRA adapter",
                "give a GGUF made by llama.cpp's convert_lora_to_gguf.py",
            ),
        }
    }

    pub(crate) fn malformed(path: &Path, reason: impl Into<String>) -> Self {
        Self::Malformed {
            path: path.into(),
            reason: reason.into(),
        }
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::NotFound { path: path.into() },
            _ => Self::Unreadable {
                path: path.into(),
                cause,
            },
        }
    }

    /// Names what users most often have in hand when it is not a GGUF.
    pub(crate) fn not_gguf(path: &Path, start: &[u8]) -> Self {
        let (found, fix) = match start {
            _ if start.starts_with(b"version http") => (
                "it is a Git LFS pointer",
                "run `git lfs pull` in its repository",
            ),
            [b'<', ..] => (
                "it is a web page",
                "download the file itself, or name the model hf:OWNER/REPO",
            ),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => (
                "it holds safetensors",
                "give the folder that holds it and its config.json",
            ),
            [b'l' | b'f' | b't', b'm' | b'j', b'g', b'g', ..] => (
                "it is in the retired GGML format",
                "get a GGUF conversion of the model",
            ),
            _ => (
                "it does not start with the letters GGUF",
                "give a .gguf file or a folder of safetensors",
            ),
        };
        Self::NotGguf {
            path: path.into(),
            found,
            fix,
        }
    }
}

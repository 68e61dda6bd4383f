use std::io;
use std::path::{Path, PathBuf};

/// Why a file cannot be used as a GGUF model or adapter.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum GgufError {
    /// Nothing exists at the path.
    #[error("there is no file {}\nfix: check the path; a model on Hugging Face is named hf:OWNER/REPO", path.display())]
    #[non_exhaustive]
    NotFound { path: PathBuf },

    /// The operating system refused to read the file.
    #[error("cannot read {}: {cause}\nfix: check the file's permissions and its disk", path.display())]
    #[non_exhaustive]
    Unreadable { path: PathBuf, cause: io::Error },

    /// The file has no bytes.
    #[error("{} is empty\nfix: download or copy the model again", path.display())]
    #[non_exhaustive]
    Empty { path: PathBuf },

    /// The file is in some other format.
    #[error("{} is not a GGUF file: {found}\nfix: {fix}", path.display())]
    #[non_exhaustive]
    NotGguf {
        path: PathBuf,
        found: &'static str,
        fix: &'static str,
    },

    /// The file is in a version of GGUF that llama.cpp does not read.
    #[error(
        "{} has GGUF version {version}, and only little-endian versions 2 and 3 can be read\n\
         fix: get a current conversion of the model", path.display()
    )]
    #[non_exhaustive]
    UnsupportedVersion { path: PathBuf, version: u32 },

    /// The file ends before its contents do.
    #[error(
        "{} is truncated: it has {size} bytes and needs at least {needed}\n\
         fix: download or copy the model again", path.display()
    )]
    #[non_exhaustive]
    Truncated {
        path: PathBuf,
        size: u64,
        needed: u64,
    },

    /// A tensor is stored in a format that the pinned llama.cpp does not have.
    #[error(
        "{}: tensor {tensor:?} has type {id}, which this llama.cpp does not know\n\
         fix: choose a common quantisation of the model, such as Q4_K_M, or update llama-hip",
        path.display()
    )]
    #[non_exhaustive]
    UnknownTensorType {
        path: PathBuf,
        tensor: String,
        id: u32,
    },

    /// The contents contradict the format or each other.
    #[error("{} is damaged: {reason}\nfix: download or convert the model again", path.display())]
    #[non_exhaustive]
    Malformed { path: PathBuf, reason: String },

    /// One file of a split model is absent.
    #[error("{}, a part of a split model, is missing\nfix: put all {parts} parts in one folder", path.display())]
    #[non_exhaustive]
    MissingPart { path: PathBuf, parts: u16 },

    /// A split model was named by a later part, or its first part was renamed.
    #[error(
        "{} is part {part} of a model split in {parts} files\n\
         fix: load the first part, whose name must end in -00001-of-{parts:05}.gguf", path.display()
    )]
    #[non_exhaustive]
    NotFirstPart {
        path: PathBuf,
        part: u32,
        parts: u16,
    },

    /// A LoRA adapter was given in place of a model.
    #[error("{} is a LoRA adapter, not a model\nfix: load its base model and apply the adapter to that", path.display())]
    #[non_exhaustive]
    AdapterAsModel { path: PathBuf },

    /// A multimodal projector was given in place of a model.
    #[error("{} is a vision or audio projector, not a language model\nfix: load the GGUF without mmproj in its name", path.display())]
    #[non_exhaustive]
    ProjectorAsModel { path: PathBuf },

    /// Something else was given in place of a LoRA adapter.
    #[error("{} is not a LoRA adapter\nfix: give a GGUF made by llama.cpp's convert_lora_to_gguf.py", path.display())]
    #[non_exhaustive]
    NotAdapter { path: PathBuf },
}

impl GgufError {
    pub(super) fn malformed(path: &Path, reason: impl Into<String>) -> Self {
        Self::Malformed {
            path: path.into(),
            reason: reason.into(),
        }
    }

    pub(super) fn io(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::NotFound { path: path.into() },
            _ => Self::Unreadable {
                path: path.into(),
                cause,
            },
        }
    }

    /// Names what users most often have in hand when it is not a GGUF.
    pub(super) fn not_gguf(path: &Path, start: &[u8]) -> Self {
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

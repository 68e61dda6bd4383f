//! What can go wrong.

use std::fmt::{self, Debug, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::native::{Failure, Native};
use crate::{CpuReason, GgufError, Shortfall, SourceError, Token};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It prints as its cause and then, on a line that starts with `fix:`, what to do.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The native libraries are missing or do not match this build.
    #[error(transparent)]
    Library(#[from] ggml_hip_sys::LoadError),

    /// A named model could not be found, fetched or imported.
    #[error(transparent)]
    Source(#[from] SourceError),

    /// A model or adapter file is missing or damaged.
    #[error(transparent)]
    Gguf(#[from] GgufError),

    /// llama.cpp refused a model or adapter.
    #[error(
        "llama.cpp {llama_cpp} cannot use {}: {reason}\n\
         fix: if the model is newer than this llama.cpp, update llama-hip; otherwise fetch the file again",
        path.display()
    )]
    #[non_exhaustive]
    Load {
        path: PathBuf,
        llama_cpp: String,
        reason: String,
    },

    /// A GPU was required, and none can be used.
    #[error("no GPU can be used: {0}")]
    NoGpu(CpuReason),

    /// The model or a context does not fit in memory.
    #[error("{0}")]
    OutOfMemory(Box<Shortfall>),

    /// An option or input has a value that cannot be used, or is past a limit.
    #[error("{what}: {problem}\nfix: {fix}")]
    #[non_exhaustive]
    InvalidInput {
        what: &'static str,
        problem: String,
        fix: String,
    },

    /// The model is not of a kind that can do this.
    #[error("this model cannot {action}\nfix: {fix}")]
    #[non_exhaustive]
    Unsupported {
        action: &'static str,
        fix: &'static str,
    },

    /// A prompt, or a text to embed, is longer than the model can take in.
    #[error("the input has at least {tokens} tokens, and the context holds {limit}\nfix: {fix}")]
    #[non_exhaustive]
    TooLong {
        tokens: usize,
        limit: usize,
        fix: &'static str,
    },

    /// A token id is not in the vocabulary.
    #[error(
        "token {token} is outside the vocabulary of {vocabulary_size}\nfix: use ids from this model's tokenizer"
    )]
    #[non_exhaustive]
    UnknownToken {
        token: Token,
        vocabulary_size: usize,
    },

    /// The tokenizer failed.
    #[error(
        "the model's tokenizer failed: {reason}\nfix: its vocabulary may be damaged; fetch the model again"
    )]
    #[non_exhaustive]
    Tokenizer { reason: String },

    /// The chat template is missing, is invalid, or rejected the messages.
    #[error(
        "the chat template failed: {reason}\nfix: change the messages, give another template, or complete raw text"
    )]
    #[non_exhaustive]
    Template { reason: String },

    /// A schema, regex or grammar is invalid, or cannot be met.
    #[error("the constraint cannot be used: {reason}\nfix: correct or simplify it")]
    #[non_exhaustive]
    Constraint { reason: String },

    /// The model's output is not in the form that was needed.
    #[error("the model's output cannot be read: {reason}\nfix: {fix}")]
    #[non_exhaustive]
    Output {
        text: String,
        reason: String,
        fix: &'static str,
    },

    /// The computation failed.
    #[error(
        "the model could not run: {reason}\nfix: try the default options, or the CPU; `llama-hip doctor` checks the GPU"
    )]
    #[non_exhaustive]
    Inference { reason: String },

    /// A load or an embedding was cancelled. A cancelled generation is no error: it keeps its text.
    #[error("cancelled")]
    Cancelled,

    /// An engine has as many requests as it takes.
    #[error(
        "the engine already has {limit} requests\nfix: try again later, or give it a longer queue"
    )]
    #[non_exhaustive]
    QueueFull { limit: usize },

    /// A saved chat could not be written or read.
    #[error("saved chat {}: {reason}\nfix: {fix}", path.display())]
    #[non_exhaustive]
    SavedChat {
        path: PathBuf,
        reason: String,
        fix: &'static str,
    },
}

/// The same as `Display`, since this is what `main` and `unwrap` show to people.
impl Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Error {
    pub(crate) fn invalid(
        what: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::InvalidInput {
            what,
            problem: problem.into(),
            fix: fix.into(),
        }
    }

    pub(crate) fn empty_prompt() -> Self {
        Self::invalid(
            "the prompt",
            "it is empty",
            "give the model some text to continue",
        )
    }

    pub(crate) fn load(native: Native, path: &Path, failure: Failure) -> Self {
        Self::Load {
            path: path.to_owned(),
            llama_cpp: native.llama_cpp_version(),
            reason: failure.0,
        }
    }

    pub(crate) fn inference(failure: Failure) -> Self {
        Self::Inference { reason: failure.0 }
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::Inference {
            reason: format!("cannot start a thread: {error}"),
        }
    }

    pub(crate) fn template(failure: Failure) -> Self {
        Self::Template { reason: failure.0 }
    }

    pub(crate) fn constraint(failure: Failure) -> Self {
        Self::Constraint { reason: failure.0 }
    }

    pub(crate) fn check_range<T: PartialOrd + Display>(
        what: &'static str,
        value: T,
        range: RangeInclusive<T>,
    ) -> Result<()> {
        if range.contains(&value) {
            return Ok(());
        }
        Err(Self::invalid(
            what,
            format!("{value} is out of range"),
            format!("use a value from {} to {}", range.start(), range.end()),
        ))
    }

    pub(crate) fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
        if bytes <= limit {
            return Ok(());
        }
        Err(Self::invalid(
            what,
            format!("{bytes} bytes is past the limit of {limit}"),
            "make it shorter",
        ))
    }
}

//! The error of every call that can fail.

use std::fmt::{self, Debug, Display};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ggml_hip_sys::LoadError;
use llama_hip_models::{GgufError, SourceError};
use rocm_locate::Diagnostic;

use super::{CpuReason, Failure, Shortfall};
use crate::Token;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It prints as its cause and then, on a line that starts with `fix:`, what to do.
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum Error {
    /// The native libraries are missing or do not match this build.
    Library(LoadError),

    /// A named model could not be found, fetched or imported.
    Source(SourceError),

    /// A model or adapter file is missing or damaged.
    Gguf(GgufError),

    /// llama.cpp refused a model or adapter.
    #[non_exhaustive]
    Load {
        path: PathBuf,
        llama_cpp: String,
        reason: String,
    },

    /// A GPU was required, and none can be used.
    NoGpu(CpuReason),

    /// The model or a context does not fit in memory.
    OutOfMemory(Box<Shortfall>),

    /// An option or input has a value that cannot be used, or is past a limit.
    #[non_exhaustive]
    InvalidInput {
        what: &'static str,
        problem: String,
        fix: String,
    },

    /// The model is not of a kind that can do this.
    #[non_exhaustive]
    Unsupported {
        action: &'static str,
        fix: &'static str,
    },

    /// A prompt, or a text to embed, is longer than the model can take in.
    #[non_exhaustive]
    TooLong {
        tokens: usize,
        limit: usize,
        /// Which of several texts it is, counted from 0. `None` for a prompt.
        index: Option<usize>,
        fix: &'static str,
    },

    /// A token id is not in the vocabulary.
    #[non_exhaustive]
    UnknownToken {
        token: Token,
        vocabulary_size: usize,
    },

    /// The tokenizer failed.
    #[non_exhaustive]
    Tokenizer { reason: String },

    /// The chat template is missing, is invalid, or rejected the messages.
    #[non_exhaustive]
    Template { reason: String },

    /// A schema, regex or grammar is invalid, or cannot be met.
    #[non_exhaustive]
    Constraint { reason: String },

    /// The model's output is not in the form that was needed.
    #[non_exhaustive]
    Output {
        text: String,
        reason: String,
        fix: &'static str,
    },

    /// The device failed to compute. No request causes this, and the model may be of no more use.
    #[non_exhaustive]
    Inference { reason: String },

    /// A thread could not be started, or has stopped. The model and its device are unharmed.
    #[non_exhaustive]
    Internal { reason: String },

    /// A load or an embedding was cancelled. A cancelled generation is no error: it keeps its text.
    Cancelled,

    /// An engine has as many requests as it takes.
    #[non_exhaustive]
    QueueFull { limit: usize },

    /// A saved chat could not be written or read.
    #[non_exhaustive]
    SavedChat {
        path: PathBuf,
        reason: String,
        fix: &'static str,
    },

    /// A mapped model's file was written to after it was loaded.
    #[non_exhaustive]
    Overwritten { path: PathBuf },

    /// The model was still calling tools at the limit of steps. The history has their results.
    #[non_exhaustive]
    TooManySteps { limit: usize },

    /// An RPC server cannot be used, or started.
    #[non_exhaustive]
    Remote {
        address: String,
        reason: String,
        fix: &'static str,
    },

    /// The model was [unloaded](crate::Model::unload).
    Unloaded,

    /// A model's worker could not start or load it, or has crashed or hung. The next request starts another.
    Worker(Diagnostic),
}

/// As its `message` and its `fix`, for a window to show.
impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.diagnostic().serialize(serializer)
    }
}

/// The same as `Display`, since this is what `main` and `unwrap` show to people.
impl Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.diagnostic(), f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Library(error) => error.source(),
            Self::Source(error) => error.source(),
            Self::Gguf(error) => error.source(),
            Self::Worker(diagnostic) => diagnostic.source(),
            _ => None,
        }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        error.diagnostic().with_source(error)
    }
}

impl From<llama_hip_schema::Error> for Error {
    fn from(error: llama_hip_schema::Error) -> Self {
        use llama_hip_schema::Error as Schema;
        match error {
            Schema::InvalidInput { what, problem, fix } => Self::invalid(what, problem, fix),
            Schema::Constraint { reason } => Self::Constraint { reason },
            Schema::Output { text, reason, fix } => Self::Output { text, reason, fix },
            Schema::NoThread(error) => Self::no_thread(error),
        }
    }
}

macro_rules! error_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::$variant(error)
            }
        }
    )*};
}

error_from!(LoadError => Library, SourceError => Source, GgufError => Gguf);

impl Error {
    /// What went wrong, without the fix.
    pub fn message(&self) -> String {
        self.diagnostic().cause
    }

    /// What to do about it. Only [`Cancelled`](Self::Cancelled) has nothing to mend.
    pub fn fix(&self) -> Option<String> {
        Some(self.diagnostic().fix).filter(|fix| !fix.is_empty())
    }

    fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::Library(error) => Diagnostic::new(error.cause(), error.fix()),
            Self::Source(error) => error.diagnostic(),
            Self::Gguf(error) => error.diagnostic(),
            Self::Load {
                path,
                llama_cpp,
                reason,
            } => Diagnostic::new(
                format!(
                    "llama.cpp {llama_cpp} cannot use {}: {reason}",
                    path.display()
                ),
                "if the model is newer than this llama.cpp, update llama-hip; otherwise fetch the file again",
            ),
            Self::Overwritten { path } => Diagnostic::new(
                format!("{} was overwritten after it was loaded", path.display()),
                "load it again; to replace a model that is in use, copy it under another name and rename that",
            ),
            Self::NoGpu(reason) => Diagnostic::new(
                format!("no GPU can be used: {}", reason.cause()),
                reason.fix(),
            ),
            Self::OutOfMemory(shortfall) => shortfall.diagnostic(),
            Self::InvalidInput { what, problem, fix } => {
                Diagnostic::new(format!("{what}: {problem}"), fix)
            }
            Self::Unsupported { action, fix } => {
                Diagnostic::new(format!("this model cannot {action}"), *fix)
            }
            Self::TooLong {
                tokens,
                limit,
                index,
                fix,
            } => {
                let input = index.map_or("the input".into(), |index| {
                    format!("the text at index {index}")
                });
                Diagnostic::new(
                    format!("{input} has at least {tokens} tokens, and the context holds {limit}"),
                    *fix,
                )
            }
            Self::UnknownToken {
                token,
                vocabulary_size,
            } => Diagnostic::new(
                format!("token {token} is outside the vocabulary of {vocabulary_size}"),
                "use ids from this model's tokenizer",
            ),
            Self::Tokenizer { reason } => Diagnostic::new(
                format!("the model's tokenizer failed: {reason}"),
                "its vocabulary may be damaged; fetch the model again",
            ),
            Self::Template { reason } => Diagnostic::new(
                format!("the chat template failed: {reason}"),
                "change the messages, give another template, or complete raw text",
            ),
            Self::Constraint { reason } => Diagnostic::new(
                format!("the constraint cannot be used: {reason}"),
                "correct or simplify it",
            ),
            Self::Output { reason, fix, .. } => {
                Diagnostic::new(format!("the model's output cannot be read: {reason}"), *fix)
            }
            Self::Inference { reason } => Diagnostic::new(
                format!("the model could not run: {reason}"),
                "try the default options, or the CPU; `llama-hip doctor` checks the GPU",
            ),
            Self::Internal { reason } => Diagnostic::new(
                reason,
                "try again; if it recurs, check the system's limits on threads and memory, and report it",
            ),
            Self::TooManySteps { limit } => Diagnostic::new(
                format!("the model was still calling tools after {limit} steps"),
                "allow more steps, or ask for a reply that calls none",
            ),
            Self::Remote {
                address,
                reason,
                fix,
            } => Diagnostic::new(format!("the RPC server {address}: {reason}"), *fix),
            Self::Unloaded => Diagnostic::new("the model was unloaded", "load it again"),
            Self::Worker(diagnostic) => diagnostic.clone(),
            Self::Cancelled => Diagnostic::new("cancelled", ""),
            Self::QueueFull { limit } => Diagnostic::new(
                format!("the engine already has {limit} requests"),
                "try again later, or give it a longer queue",
            ),
            Self::SavedChat { path, reason, fix } => {
                Diagnostic::new(format!("saved chat {}: {reason}", path.display()), *fix)
            }
        }
    }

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

    #[cfg(feature = "worker")]
    pub(crate) fn only_embeds() -> Self {
        Self::Unsupported {
            action: "generate text: it only embeds or reranks",
            fix: "load a model that generates",
        }
    }

    pub(crate) fn no_pictures() -> Self {
        let fix = "turn on llama-hip's `pictures` feature";
        Self::invalid("a picture", "this program was built without them", fix)
    }

    pub(crate) fn remote(address: &str, reason: &str, fix: &'static str) -> Self {
        Self::Remote {
            address: address.to_owned(),
            reason: reason.to_owned(),
            fix,
        }
    }

    pub(crate) fn inference(failure: Failure) -> Self {
        Self::Inference {
            reason: failure.reason,
        }
    }

    pub(crate) fn internal(reason: impl Into<String>) -> Self {
        Self::Internal {
            reason: reason.into(),
        }
    }

    pub(crate) fn already_failed() -> Self {
        Self::internal("the reply has already ended with an error")
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::internal(format!("cannot start a thread: {error}"))
    }

    /// JSON has no infinity and no NaN, so a device's wrong result can look like this.
    #[cfg(feature = "worker")]
    pub(crate) fn garbled(error: serde_json::Error) -> Self {
        Self::Worker(Diagnostic::new(
            format!("a message between the program and its worker cannot be read: {error}"),
            "nest schemas less deeply; if the input is plain, run `llama-hip doctor`",
        ))
    }

    pub(crate) fn template(failure: Failure) -> Self {
        Self::Template {
            reason: failure.reason,
        }
    }

    pub(crate) fn constraint(failure: Failure) -> Self {
        Self::Constraint {
            reason: failure.reason,
        }
    }

    pub(crate) fn dead_end() -> Self {
        Self::Constraint {
            reason: "the model has no token that can come next".into(),
        }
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
}

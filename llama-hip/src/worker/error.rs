//! A failure that can cross between processes. Its kind tells a request's fault from the model's.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error_codec;
use crate::{Diagnostic, Error};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestError {
    pub kind: ErrorKind,
    pub diagnostic: Box<Diagnostic>,
    /// The field of the request that it is about.
    pub param: Option<String>,
    /// When the model can next be started.
    pub retry_after: Option<Duration>,
    /// The library's error that it was made of.
    pub original: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    // The request is at fault.
    InvalidValue,
    Malformed,
    TooLarge,
    TooLong {
        tokens: usize,
        limit: usize,
        is_prompt: bool,
    },
    TooManyChoices,
    Unsupported,
    CannotGenerate,
    AnswerTooLarge,
    AnswerNotRead,
    // Other requests have the places or the memory that it needs.
    QueueFull,
    Overloaded,
    // The model cannot be loaded, or cannot go on.
    Unavailable,
    OutOfMemory,
    Overwritten,
    DeviceFault,
    EngineStopped,
    Crashed,
    Hung,
    Stopping,
    Internal,
}

impl RequestError {
    pub fn new(kind: ErrorKind, diagnostic: impl Into<Diagnostic>) -> Self {
        Self {
            kind,
            diagnostic: Box::new(diagnostic.into()),
            param: None,
            retry_after: None,
            original: None,
        }
    }

    pub fn invalid(param: impl Display, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidValue, Diagnostic::new(cause, fix)).at(param)
    }

    pub fn at(mut self, param: impl Display) -> Self {
        self.param = Some(param.to_string());
        self
    }

    pub fn internal(diagnostic: impl Into<Diagnostic>) -> Self {
        let error = Self::new(ErrorKind::Internal, diagnostic);
        tracing::error!("{}", error.diagnostic);
        error
    }

    pub fn queue_full(cause: &str) -> Self {
        let diagnostic = Diagnostic::new(cause, "try again later, or give it a longer queue");
        Self::new(ErrorKind::QueueFull, diagnostic)
    }

    pub fn too_large(how: &str) -> Self {
        let diagnostic = Diagnostic::new(format!("the request {how}"), "send less at once");
        Self::new(ErrorKind::TooLarge, diagnostic)
    }

    pub fn unavailable(diagnostic: impl Into<Diagnostic>) -> Self {
        Self::new(ErrorKind::Unavailable, diagnostic)
    }

    pub fn stopping() -> Self {
        let diagnostic = Diagnostic::new("the server is stopping", "ask again when it is back");
        Self::new(ErrorKind::Stopping, diagnostic)
    }

    pub fn is_crash(&self) -> bool {
        matches!(self.kind, ErrorKind::Crashed | ErrorKind::Hung)
    }

    pub fn needs_new_worker(&self) -> bool {
        matches!(self.kind, ErrorKind::DeviceFault | ErrorKind::Overwritten)
    }
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        let original = error.original.as_deref().and_then(error_codec::decode);
        original.unwrap_or(Self::Worker(*error.diagnostic))
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::keeping(error, Self::classify)
    }
}

impl RequestError {
    /// What `convert` makes of `error`, from which that can be had again.
    pub(super) fn keeping(error: Error, convert: fn(Error) -> Self) -> Self {
        Self {
            original: error_codec::encode(&error),
            ..convert(error)
        }
    }

    fn classify(error: Error) -> Self {
        let kind = match error {
            Error::TooLong {
                tokens,
                limit,
                index,
                ..
            } => ErrorKind::TooLong {
                tokens,
                limit,
                is_prompt: index.is_none(),
            },
            Error::InvalidInput { .. }
            | Error::UnknownToken { .. }
            | Error::Template { .. }
            | Error::Constraint { .. } => ErrorKind::InvalidValue,
            Error::Overwritten { .. } => ErrorKind::Overwritten,
            Error::Unsupported { .. } => ErrorKind::Unsupported,
            Error::QueueFull { .. } => ErrorKind::QueueFull,
            Error::OutOfMemory(_) => ErrorKind::OutOfMemory,
            Error::Inference { .. } => ErrorKind::DeviceFault,
            Error::Cancelled => return Self::stopping(),
            _ => return Self::internal(error),
        };
        Self::new(kind, error)
    }
}

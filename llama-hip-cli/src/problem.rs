//! A failure's cause and fix, which stay apart until they are shown.

use std::fmt;

use llama_hip::{CpuReason, Error};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    /// Empty where there is nothing to mend.
    pub fix: String,
}

impl Problem {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            fix: fix.into(),
        }
    }

    /// Says which file or field it is about.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self::new(format!("{subject}: {}", self.message), self.fix)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.message(), error.fix().unwrap_or_default())
    }
}

impl From<&CpuReason> for Problem {
    fn from(reason: &CpuReason) -> Self {
        Self::new(reason.cause(), reason.fix())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fix.as_str() {
            "" => formatter.write_str(&self.message),
            fix => write!(formatter, "{}\nfix: {fix}", self.message),
        }
    }
}

impl std::error::Error for Problem {}

/// Arguments that parse, but that cannot be used. The program then exits with status 2.
#[derive(Debug)]
pub struct WrongCall(pub Problem);

impl fmt::Display for WrongCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for WrongCall {}

impl From<Error> for WrongCall {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

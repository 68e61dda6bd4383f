//! Why a schema cannot be used, or an answer does not meet it.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `llama-hip` makes each into the variant of its own error that has the same name.
#[derive(Debug)]
pub enum Error {
    InvalidInput {
        what: &'static str,
        problem: String,
        fix: &'static str,
    },
    Constraint {
        reason: String,
    },
    Output {
        text: String,
        reason: String,
        fix: &'static str,
    },
    NoThread(io::Error),
}

impl Error {
    pub(crate) fn invalid(
        what: &'static str,
        problem: impl Into<String>,
        fix: &'static str,
    ) -> Self {
        let problem = problem.into();
        Self::InvalidInput { what, problem, fix }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidInput { what, problem, .. } => write!(f, "{what}: {problem}"),
            Self::Constraint { reason } | Self::Output { reason, .. } => f.write_str(reason),
            Self::NoThread(error) => error.fmt(f),
        }
    }
}

/// A keyword that cannot be used, before it is known whether the schema is an answer's or a tool's.
#[derive(Debug)]
pub(crate) struct KeywordError {
    /// A JSON pointer into the schema.
    pub(crate) place: String,
    pub(crate) problem: String,
    pub(crate) fix: &'static str,
}

impl KeywordError {
    #[cfg(feature = "json")]
    pub(crate) fn in_answer(self) -> Error {
        Error::Constraint {
            reason: format!("at {}, {}; {}", self.place, self.problem, self.fix),
        }
    }

    pub(crate) fn in_tool(self) -> Error {
        let problem = format!("at {}, {}", self.place, self.problem);
        Error::invalid("a tool's parameters", problem, self.fix)
    }
}

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// What went wrong, and what to do about it. It displays as the cause, then a line that starts with `fix:`.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Diagnostic {
    /// What went wrong, in full: it repeats the text of any [`source`](Error::source).
    #[cfg_attr(feature = "serde", serde(rename = "message"))]
    pub cause: String,
    /// What to do about it. Empty where there is nothing to mend.
    pub fix: String,
    #[cfg_attr(feature = "serde", serde(skip))]
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl Diagnostic {
    /// One with no source.
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
            source: None,
        }
    }

    /// Keeps the error behind the cause, for [`Error::source`].
    #[must_use]
    pub fn with_source(mut self, source: impl Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// Starts the cause with the file, variable or field that it is about.
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.cause = format!("{subject}: {}", self.cause);
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fix.as_str() {
            "" => f.write_str(&self.cause),
            fix => write!(f, "{}\nfix: {fix}", self.cause),
        }
    }
}

impl Error for Diagnostic {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl PartialEq for Diagnostic {
    fn eq(&self, other: &Self) -> bool {
        self.cause == other.cause && self.fix == other.fix
    }
}

impl Eq for Diagnostic {}

// The source is only ever read.
impl UnwindSafe for Diagnostic {}
impl RefUnwindSafe for Diagnostic {}

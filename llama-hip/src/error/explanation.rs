//! The one form in which errors are shown.

use std::fmt;

pub(crate) struct Explanation {
    pub(crate) cause: String,
    /// Empty where there is nothing to mend.
    pub(crate) fix: String,
}

pub(super) fn explain(cause: impl Into<String>, fix: impl Into<String>) -> Explanation {
    Explanation {
        cause: cause.into(),
        fix: fix.into(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fix.as_str() {
            "" => formatter.write_str(&self.cause),
            fix => write!(formatter, "{}\nfix: {fix}", self.cause),
        }
    }
}

/// Displays a type as its `explanation()`.
macro_rules! display_explanation {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.explanation(), formatter)
            }
        }
    };
}

pub(super) use display_explanation;

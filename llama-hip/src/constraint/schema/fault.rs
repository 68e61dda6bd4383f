//! Why a schema cannot be used.

use crate::Error;

#[derive(Debug)]
pub(super) struct Fault {
    /// A JSON pointer into the schema.
    pub(super) place: String,
    pub(super) problem: String,
    pub(super) fix: &'static str,
}

impl Fault {
    #[cfg(feature = "json")]
    pub(super) fn in_answer(self) -> Error {
        Error::Constraint {
            reason: format!("at {}, {}; {}", self.place, self.problem, self.fix),
        }
    }

    pub(super) fn in_tool(self) -> Error {
        let problem = format!("at {}, {}", self.place, self.problem);
        Error::invalid("a tool's parameters", problem, self.fix)
    }
}

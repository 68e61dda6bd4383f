//! Constrained output. llguidance matches JSON Schemas and regexes, and llama.cpp matches GBNF.

mod form;
mod gbnf;
#[cfg(feature = "json")]
mod guided;
mod matcher;
#[cfg(feature = "json")]
pub(crate) mod schema;

pub use self::form::Constraint;
pub(crate) use self::matcher::{Compiler, Matcher};

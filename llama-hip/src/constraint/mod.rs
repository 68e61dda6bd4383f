//! Constrained output. llguidance matches JSON Schemas and regexes, and llama.cpp matches GBNF.

mod form;
mod framed;
mod gbnf;
#[cfg(feature = "json")]
mod guided;
mod matcher;
pub(crate) mod schema;

pub use self::form::Constraint;
pub(crate) use self::framed::{Call, Fork, Framed, Part, Reasoning};
pub(crate) use self::matcher::{Compiler, Matcher};
pub(crate) use self::schema::Check;

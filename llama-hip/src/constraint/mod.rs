//! Constrained output. llguidance matches JSON Schemas and regexes, and llama.cpp matches GBNF.

mod gbnf;
#[cfg(feature = "json")]
mod guided;
mod matcher;
mod reply;
mod spec;

pub(crate) use self::matcher::{Compiler, Matcher};
pub(crate) use self::reply::{Call, Fork, Reasoning, ReplyConstraint, ReplySection};
pub use self::spec::Constraint;
#[cfg(feature = "worker")]
pub use self::spec::ConstraintSpec;
pub(crate) use llama_hip_schema::Check;

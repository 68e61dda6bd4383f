//! JSON Schemas, made ready for generation. docs/reference/schemas.md says what becomes of each keyword.
//!
//! A schema is read into a `Document`, against which a [`Check`] validates. A `Plan` narrows it to
//! the values that are worth generating, and is written out for llguidance or for llama.cpp.
//!
//! This crate is internal to the llama-hip family: any release may change it.

#![allow(missing_docs, reason = "internal")]

#[cfg(feature = "json")]
mod answer;
mod check;
#[cfg(feature = "json")]
mod digits;
mod document;
mod error;
mod format;
pub mod json;
#[cfg(feature = "json")]
mod lark;
mod overlap;
mod pattern;
mod plan;
mod range;
mod read;
mod stack;
#[cfg(all(test, feature = "json"))]
mod tests;
mod tool;
#[cfg(feature = "json")]
mod typed;
mod validate;

#[cfg(feature = "json")]
pub use self::answer::{for_answer, for_type, parse};
pub use self::check::Check;
pub use self::error::{Error, Result};
#[cfg(feature = "json")]
pub use self::pattern::check_regex;
pub use self::stack::on_deep_stack;
pub use self::tool::for_tool;
#[cfg(feature = "json")]
pub use self::typed::of;

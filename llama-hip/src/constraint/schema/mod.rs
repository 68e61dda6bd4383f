//! JSON Schemas, made ready for generation. docs/schemas.md says what becomes of each keyword.
//!
//! A schema is read into a `Document`, against which a [`Check`] validates. A `Plan` narrows it to
//! the values that are worth generating, and is written out for llguidance or for llama.cpp.

#[cfg(feature = "json")]
mod answer;
mod check;
#[cfg(feature = "json")]
mod digits;
mod document;
mod fault;
mod format;
#[cfg(feature = "json")]
mod lark;
mod overlap;
mod pattern;
mod plan;
mod range;
mod read;
#[cfg(all(test, feature = "json"))]
mod tests;
mod tool;
#[cfg(feature = "json")]
mod typed;
mod validate;

#[cfg(feature = "json")]
pub(super) use self::answer::{for_answer, for_type};
pub(crate) use self::check::Check;
#[cfg(feature = "json")]
pub(super) use self::pattern::check_regex;
pub(crate) use self::tool::for_tool;
#[cfg(feature = "json")]
pub(crate) use self::typed::of;

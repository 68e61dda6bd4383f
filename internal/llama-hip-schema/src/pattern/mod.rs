//! A schema's regular expressions: what to generate under, and what to check with.

#[cfg(not(feature = "json"))]
mod bare;
mod dialect;
#[cfg(feature = "json")]
mod full;
#[cfg(feature = "json")]
mod quoted;

#[cfg(not(feature = "json"))]
pub(super) use self::bare::Pattern;
#[cfg(feature = "json")]
pub(super) use self::full::Pattern;
#[cfg(feature = "json")]
pub use self::full::check_regex;

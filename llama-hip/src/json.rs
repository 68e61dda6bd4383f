//! Limits on JSON from users, which native code and grammar compilers walk recursively.

use serde_json::Value;

use crate::{Error, Result};

pub(crate) const MAX_BYTES: usize = 256 << 10;
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) fn check_limits(what: &'static str, value: &Value) -> Result<()> {
    if !fits_depth(value, MAX_DEPTH) {
        return Err(Error::invalid(
            what,
            format!("it nests more than {MAX_DEPTH} levels deep"),
            "flatten it",
        ));
    }
    Error::check_size(what, value.to_string().len(), MAX_BYTES)
}

pub(crate) fn fits_depth(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| fits_depth(item, depth - 1)),
        Value::Object(fields) => {
            depth > 0 && fields.values().all(|field| fits_depth(field, depth - 1))
        }
        _ => true,
    }
}

/// Parses what a model wrote.
pub(crate) fn parse_output<T: serde::de::DeserializeOwned>(
    text: &str,
    fix: &'static str,
) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Output {
        text: text.to_owned(),
        reason: error.to_string(),
        fix,
    })
}

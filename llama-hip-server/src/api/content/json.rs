//! Reads items and blocks one at a time, since each API keeps adding types of them.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;

use crate::error::ApiError;

/// Fields that only the maker's own servers can use.
const OPAQUE: &[&str] = &[
    "cache_control",
    "encrypted_",
    "fingerprint",
    "internal_",
    "signature",
];

/// Reads the value that stands at `param` in a request.
pub fn parse<'a, T: Deserialize<'a>>(value: &'a Value, param: impl Display) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let param = match error.path().iter().next() {
            Some(_) => format!("{param}.{}", error.path()),
            None => param.to_string(),
        };
        let cause = error.inner().to_string();
        ApiError::invalid(param, cause, "send it as this path's API takes it")
    })
}

/// Each element with its own `param`. A lone value stands for a list of one.
pub fn elements<'a>(
    value: &'a Value,
    param: &'a str,
) -> impl ExactSizeIterator<Item = (&'a Value, String)> {
    let all = match value {
        Value::Null => &[],
        Value::String(text) if text.is_empty() => &[],
        Value::Array(all) => &all[..],
        one => std::slice::from_ref(one),
    };
    (all.iter().enumerate()).map(move |(index, element)| (element, format!("{param}[{index}]")))
}

/// A string field, which is empty where it is missing.
pub fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

/// For what has no form in a chat: its JSON, without what a model cannot read.
pub fn readable(value: &Value) -> Value {
    let is_encoded = |key: &str, field: &Value| match field.as_str() {
        Some(text) if text.starts_with("data:") => text.contains(";base64,"),
        _ => key == "data" && value["type"] == "base64",
    };
    match value {
        Value::Array(all) => all.iter().map(readable).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, _)| !OPAQUE.iter().any(|start| key.starts_with(start)))
            .map(|(key, field)| match is_encoded(key, field) {
                true => (key.clone(), "[a file that cannot be shown]".into()),
                false => (key.clone(), readable(field)),
            })
            .collect(),
        plain => plain.clone(),
    }
}

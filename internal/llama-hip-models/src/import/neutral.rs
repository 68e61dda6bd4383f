//! Settings that an import can only reproduce while they do nothing.

use serde_json::Value;

use crate::SourceError;

/// Keys, each with the values that change nothing.
pub(super) type Neutral = [(&'static str, &'static [&'static str])];

/// Refuses the first key that has another value. One that is absent, null or empty passes.
pub(super) fn require(file: &str, settings: &Value, keys: &Neutral) -> Result<(), SourceError> {
    let is_neutral = |value: &Value, neutral: &[&str]| match value {
        Value::Null => true,
        Value::Bool(flag) => neutral.contains(&&*flag.to_string()),
        Value::Number(number) => neutral.iter().any(|it| it.parse().ok() == number.as_f64()),
        Value::String(text) => text.is_empty() || neutral.contains(&&**text),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    match (keys.iter()).find(|(key, neutral)| !is_neutral(&settings[key], neutral)) {
        Some((key, _)) => Err(refusal(file, key, &settings[key])),
        None => Ok(()),
    }
}

pub(super) fn refusal(file: &str, key: &str, value: &Value) -> SourceError {
    SourceError::unsupported(format!(
        "importing a model whose {file} sets {} to {:.200}",
        key.escape_debug(),
        value.to_string()
    ))
}

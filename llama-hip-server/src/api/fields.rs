//! The fields of a request.

use axum::http::StatusCode;
use llama_hip::Diagnostic;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::ApiError;

/// OpenAI's limit for texts to embed.
const MAX_TEXTS: usize = 2048;

/// A parsed body. Several types each read the fields that they know.
pub struct Fields(Value);

impl From<Map<String, Value>> for Fields {
    fn from(mut fields: Map<String, Value>) -> Self {
        // Clients write null for whatever they leave unset.
        fields.retain(|_, value| !value.is_null());
        Self(fields.into())
    }
}

impl Fields {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_path_to_error::deserialize(&self.0).map_err(|error| {
            let (cause, fix) = (
                error.inner().to_string(),
                "send it as this path's API takes it",
            );
            match error.path().iter().next() {
                Some(_) => ApiError::invalid(error.path(), cause, fix),
                None => ApiError::new(
                    StatusCode::BAD_REQUEST,
                    "missing_field",
                    Diagnostic::new(cause, fix),
                ),
            }
        })
    }

    /// The value at a name such as `reasoning.effort`, unless it is null.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let value = name.split('.').try_fold(&self.0, |it, key| it.get(key));
        value.filter(|value| !value.is_null())
    }

    /// Keeps a field from later readers.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.as_object_mut()?.remove(name)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0[name] = value.into();
    }

    /// Refuses a feature that the server lacks, unless its value asks for nothing.
    pub fn refuse(&self, name: &str, neutral: impl Into<Value>) -> Result<(), ApiError> {
        let neutral = neutral.into();
        match self.get(name) {
            Some(value) if !is_same(value, &neutral) => {
                let cause = match neutral {
                    Value::Null => "it is not supported".into(),
                    neutral => format!("only {neutral} is supported"),
                };
                Err(ApiError::invalid(name, cause, "leave it out"))
            }
            _ => Ok(()),
        }
    }

    /// Reads `alias` as `name`. Clients for several servers send both, and may leave one at `default`.
    pub fn merge(
        &mut self,
        alias: &str,
        name: &str,
        default: impl Into<Value>,
    ) -> Result<(), ApiError> {
        let default = default.into();
        match (self.get(alias), self.get(name)) {
            (Some(new), old) if old.is_none_or(|old| is_same(old, &default)) => {
                self.0[name] = new.clone();
            }
            (Some(new), Some(old)) if !is_same(new, old) && !is_same(new, &default) => {
                let cause = format!("it is {new}, and `{name}`, which means the same, is {old}");
                return Err(ApiError::invalid(alias, cause, "send one of them"));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Refuses more texts than one request may have embedded or ranked.
pub fn bounded<T>(name: &str, texts: Vec<T>) -> Result<Vec<T>, ApiError> {
    match texts.len() {
        ..=MAX_TEXTS => Ok(texts),
        count => Err(ApiError::invalid(
            name,
            format!("it has {count} texts"),
            format!("send 1 to {MAX_TEXTS} at once"),
        )),
    }
}

/// 1 is 1.0, and not every language can tell an empty list from an empty map.
fn is_same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_number() && a.as_f64() == b.as_f64()) || (is_empty(a) && is_empty(b))
}

/// Whether it is what a form sends for a box that was left blank.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

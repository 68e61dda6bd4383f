//! `keep_alive`: how long a model stays loaded once it is idle.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::api::fields::{Fields, is_empty};
use crate::duration::{FOREVER, parse_duration};
use crate::error::ApiError;
use crate::models::ServedModel;

pub struct KeepAlive {
    model: Arc<ServedModel>,
    time: Option<Duration>,
}

impl KeepAlive {
    pub fn read(fields: &Fields, model: &Arc<ServedModel>) -> Result<Self, ApiError> {
        let value = fields.get("keep_alive").filter(|value| !is_empty(value));
        let time = value.map(parse).transpose();
        Ok(Self {
            model: Arc::clone(model),
            time: time.map_err(|fix| ApiError::invalid("keep_alive", "it is not a time", fix))?,
        })
    }

    pub fn is_zero(&self) -> bool {
        self.time == Some(Duration::ZERO)
    }

    /// Call once the request has reached its worker, which may otherwise leave before it.
    pub fn apply(self) {
        if let Some(time) = self.time {
            self.model.executor.keep_alive(time);
        }
    }
}

/// Seconds, or a time with units. A negative one means for ever.
fn parse(value: &Value) -> Result<Duration, &'static str> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match text.trim().strip_prefix('-') {
        Some(size) => parse_duration(size).map(|time| if time.is_zero() { time } else { FOREVER }),
        None => parse_duration(&text),
    }
}

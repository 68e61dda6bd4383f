//! The `input_tokens` under the path of a chat or a response.

use axum::Json;
use serde_json::{Value, json};

use crate::serve::api::endpoint::Endpoint;
use crate::serve::api::request::Incoming;
use crate::serve::error::ApiError;
use crate::serve::task::{Input, Task};

/// Counts the prompt that `E` would answer.
pub async fn input_tokens<E: Endpoint>(request: Incoming) -> Result<Json<Value>, ApiError> {
    let counting = request.measure(|mut fields| match E::read(&mut fields)?.0.input {
        Input::Chat(chat) => Ok((Task::Count(chat), ())),
        Input::Prompt(_) | Input::Prompts(_) => Err(ApiError::no_such_path()),
    });
    let tokens = counting.await?.0.tokens;
    Ok(Json(
        json!({"object": "response.input_tokens", "input_tokens": tokens}),
    ))
}

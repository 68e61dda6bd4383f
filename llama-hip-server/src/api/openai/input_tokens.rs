//! The `input_tokens` under the path of a chat or a response.

use axum::Json;
use llama_hip::worker::Input;
use serde_json::{Value, json};

use crate::api::endpoint::Endpoint;
use crate::api::request::ApiRequest;
use crate::error::ApiError;

/// Counts the prompt that `E` would answer.
pub async fn input_tokens<E: Endpoint>(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let counting = request.count_tokens(|mut fields| match E::read(&mut fields)?.0.input {
        Input::Chat(chat) => Ok(chat),
        Input::Prompt(_) | Input::Prompts(_) => Err(ApiError::no_such_path()),
    });
    let tokens = counting.await?;
    Ok(Json(
        json!({"object": "response.input_tokens", "input_tokens": tokens}),
    ))
}

//! Anthropic's `/v1/messages`.

mod answer;
mod block;
mod request;
mod toolbox;
mod turn;

use axum::Json;
use serde_json::{Value, json};

pub use self::answer::Messages;
use super::request::Incoming;
use crate::serve::error::ApiError;
use crate::serve::task::Task;

pub async fn count_tokens(request: Incoming) -> Result<Json<Value>, ApiError> {
    let counting = request.measure(|fields| Ok((Task::Count(request::chat(&fields)?.0), ())));
    Ok(Json(json!({"input_tokens": counting.await?.0.tokens})))
}

//! Anthropic's `/v1/messages`.

mod answer;
mod block;
mod message;
mod request;
mod toolbox;

use axum::Json;
use serde_json::{Value, json};

pub use self::answer::Messages;
use super::request::ApiRequest;
use crate::error::ApiError;

pub async fn count_tokens(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let counting = request.count_tokens(|fields| Ok(request::chat(&fields)?.0));
    Ok(Json(json!({"input_tokens": counting.await?})))
}

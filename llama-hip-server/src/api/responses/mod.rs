//! OpenAI's `/v1/responses`.

mod answer;
mod custom;
mod foreign;
mod items;
mod output;
mod request;
mod sealed;
mod store;
mod toolbox;

use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub use self::answer::Responses;
use self::store::Id;
use crate::error::ApiError;
use llama_hip::Diagnostic;

pub async fn retrieve(Path(id): Path<String>) -> Result<Response, ApiError> {
    let stored = Id::parse(&id).and_then(store::get);
    let body = stored.ok_or_else(|| not_found(&id))?.response.to_string();
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

pub async fn delete(Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    match Id::parse(&id).is_some_and(store::remove) {
        true => Ok(Json(
            json!({"id": id, "object": "response", "deleted": true}),
        )),
        false => Err(not_found(&id)),
    }
}

/// Codex tries a WebSocket first, and only this status makes it turn to HTTP at once.
pub async fn no_websocket(headers: HeaderMap) -> impl IntoResponse {
    let problem = Diagnostic::new("this server has no WebSocket", "send a POST request");
    let error = match headers.contains_key(header::UPGRADE) {
        true => ApiError::new(StatusCode::UPGRADE_REQUIRED, "no_websocket", problem),
        false => ApiError::wrong_method(),
    };
    ([(header::ALLOW, "POST")], error)
}

fn not_found(id: &str) -> ApiError {
    store::missing(StatusCode::NOT_FOUND, "not_found", id)
}

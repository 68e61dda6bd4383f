//! `/health` and `/metrics`

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use llama_hip::Diagnostic;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::error::{ApiError, Dialect};
use super::executor::Status;
use super::http::HasKey;
use super::models::{Models, ServedModel};

/// 503 only when a server's only model is down. Names and causes are for those with the key.
pub async fn health(
    State(models): State<Arc<Models>>,
    Extension(HasKey(has_key)): Extension<HasKey>,
) -> Response {
    let all = models.recent();
    let down = all
        .iter()
        .filter(|model| model.status().next_try.is_some())
        .count();
    let (status, mut body) = match down {
        0 => (StatusCode::OK, json!({"status": "ok"})),
        _ if all.len() > 1 => (StatusCode::OK, json!({"status": "degraded"})),
        _ => {
            let why = all[0].status().last_failure.filter(|_| has_key);
            let why = why.map_or_else(
                || Diagnostic::new("the model is down", "the log says why"),
                |error| *ApiError::from(error).diagnostic,
            );
            let mut body = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "engine_stopped", why)
                .body(Dialect::OpenAi);
            body["status"] = "down".into();
            (StatusCode::SERVICE_UNAVAILABLE, body)
        }
    };
    if has_key {
        body["models"] = all.iter().map(|model| describe(model)).collect();
    }
    (status, Json(body)).into_response()
}

fn describe(model: &ServedModel) -> Value {
    let status = model.status();
    let info = status.ready.and(status.info.as_ref());
    let devices = status.info.as_ref().map(|info| &info.devices);
    json!({
        "name": model.name,
        "state": match status.ready {
            Some(_) => "ready",
            None if status.is_loading => "loading",
            None if status.next_try.is_some() => "failed",
            None => "unloaded",
        },
        "pid": status.ready.and_then(|ready| ready.process_id),
        "backend": info.map(|info| &info.backend),
        "placement": info.map(|info| &info.placement),
        "memory_bytes": status.ready.map(|ready| ready.memory_bytes),
        "gpus": devices.map(|devices| &devices.gpus),
        "cpu_reason": devices.map(|devices| &devices.cpu_reason),
        "fallbacks": devices.map(|devices| &devices.fallbacks),
        "restarts": status.restarts,
        "failures_in_a_row": status.failures_in_a_row,
        "retry_in_seconds": status.next_try.map(|next| (next - Instant::now()).as_secs_f64()),
        "last_error": status.last_failure.map(|error| ApiError::from(error).diagnostic.to_string()),
    })
}

pub async fn metrics(State(models): State<Arc<Models>>) -> impl IntoResponse {
    let (all, removed) = (models.recent(), models.removed());
    let statuses = (all.iter().map(|model| (&*model.name, model.status())))
        .chain(removed.iter().map(|name| (&**name, Status::default())));
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    (
        [(header::CONTENT_TYPE, content_type)],
        models.metrics.encode(statuses),
    )
}

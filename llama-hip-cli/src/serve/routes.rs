//! Each path of the server.

use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::api::{anthropic, generate, ollama, openai, rerank, responses};
use super::error::{ApiError, Dialect};
use super::fleet::Fleet;
use super::http::{self, Policy};
use super::{record, status};

pub fn all(fleet: Arc<Fleet>, policy: Policy) -> Router {
    Router::new()
        .route(http::HEALTH, get(status::health))
        .route("/metrics", get(status::metrics))
        .route("/v1/models", get(openai::models::list))
        .route("/v1/models/{*name}", get(openai::models::one))
        .route(
            "/v1/chat/completions",
            post(generate::<openai::Choices<openai::ChatCompletion>>),
        )
        .route(
            "/v1/completions",
            post(generate::<openai::Choices<openai::Completion>>),
        )
        .route("/v1/embeddings", post(openai::embeddings::answer))
        .route("/v1/responses", post(generate::<responses::Responses>))
        .route("/v1/rerank", post(rerank::answer))
        .route("/v2/rerank", post(rerank::answer))
        .route("/v1/messages", post(generate::<anthropic::Messages>))
        .route("/v1/messages/count_tokens", post(anthropic::count_tokens))
        // Ollama's clients ask this to see whether it is up.
        .route("/", get(async || "llama-hip is running"))
        .route("/api/chat", post(ollama::chat))
        .route("/api/generate", post(ollama::generate))
        .route("/api/embed", post(ollama::embeddings::many))
        .route("/api/embeddings", post(ollama::embeddings::one))
        .route("/api/tags", get(ollama::models::tags))
        .route("/api/show", post(ollama::models::show))
        .route("/api/ps", get(ollama::models::loaded))
        .route(
            "/api/version",
            get(async || Json(json!({"version": ollama::VERSION}))),
        )
        .fallback(async || ApiError::no_such_path())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(middleware::from_fn_with_state(
            Arc::new(policy),
            http::guard,
        ))
        .layer(middleware::from_fn(in_its_dialect))
        .layer(middleware::from_fn(record::keep))
        .with_state(fleet)
}

/// Gives a refusal, from whichever layer, the form of the API that was asked.
async fn in_its_dialect(request: Request, next: Next) -> Response {
    let dialect = match request.uri().path() {
        path if path.starts_with("/api/") => Dialect::Ollama,
        path if path.starts_with("/v1/messages")
            || request.headers().contains_key("anthropic-version") =>
        {
            Dialect::Anthropic
        }
        _ => return next.run(request).await,
    };
    let mut response = next.run(request).await;
    if let Some(body) = response
        .extensions()
        .get::<ApiError>()
        .map(|error| error.body(dialect))
    {
        response
            .headers_mut()
            .remove(axum::http::header::CONTENT_LENGTH);
        *response.body_mut() = body.to_string().into();
    }
    response
}

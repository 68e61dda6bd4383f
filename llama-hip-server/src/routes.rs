//! Each path of the server.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::Uri;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::api::{anthropic, generate, llama_server, ollama, openai, rerank, responses};
use super::error::{ApiError, Dialect};
use super::http::{self, Access};
use super::models::Models;
use super::{page, request_log, status};

/// llama-server's other names for a path.
const ALIASES: &[(&str, &str)] = &[
    ("/v1/health", http::HEALTH),
    ("/models", "/v1/models"),
    ("/chat/completions", "/v1/chat/completions"),
    (
        "/chat/completions/input_tokens",
        "/v1/chat/completions/input_tokens",
    ),
    ("/responses", "/v1/responses"),
    ("/responses/input_tokens", "/v1/responses/input_tokens"),
    ("/rerank", "/v1/rerank"),
    ("/reranking", "/v1/rerank"),
    ("/v1/reranking", "/v1/rerank"),
    ("/completions", "/completion"),
    ("/embeddings", "/embedding"),
];

type Chats = openai::Choices<openai::ChatCompletion>;

/// An alias is resolved first, so that it has the limits and the access of its path.
pub fn all(models: Arc<Models>, access: Access) -> Router {
    Router::new()
        .fallback_service(paths(models, access))
        .layer(middleware::map_request(resolve_alias))
}

async fn resolve_alias(mut request: Request) -> Request {
    if let Some((_, path)) = ALIASES
        .iter()
        .find(|(alias, _)| *alias == request.uri().path())
    {
        *request.uri_mut() = Uri::from_static(path);
    }
    request
}

fn paths(models: Arc<Models>, access: Access) -> Router {
    Router::new()
        .route(http::HEALTH, get(status::health))
        .route("/metrics", get(status::metrics))
        .route("/v1/models", get(openai::models::list))
        .route("/v1/models/{*name}", get(openai::models::one))
        .route("/v1/chat/completions", post(generate::<Chats>))
        .route(
            "/v1/chat/completions/input_tokens",
            post(openai::input_tokens::<Chats>),
        )
        .route(
            "/v1/completions",
            post(generate::<openai::Choices<openai::Completion>>),
        )
        .route("/v1/embeddings", post(openai::embeddings::answer))
        .route(
            "/v1/responses",
            post(generate::<responses::Responses>).get(responses::no_websocket),
        )
        .route(
            "/v1/responses/{id}",
            get(responses::retrieve).delete(responses::delete),
        )
        .route(
            "/v1/responses/input_tokens",
            post(openai::input_tokens::<responses::Responses>),
        )
        .route("/v1/rerank", post(rerank::answer))
        .route("/v2/rerank", post(rerank::answer))
        .route("/v1/messages", post(generate::<anthropic::Messages>))
        .route("/v1/messages/count_tokens", post(anthropic::count_tokens))
        .route("/completion", post(generate::<llama_server::Completion>))
        .route("/infill", post(generate::<llama_server::Infill>))
        .route("/embedding", post(llama_server::embedding))
        .route("/tokenize", post(llama_server::tokenize))
        .route("/detokenize", post(llama_server::detokenize))
        .route("/apply-template", post(llama_server::apply_template))
        .route("/props", get(llama_server::props))
        .merge(page::routes())
        .route("/api/chat", post(ollama::chat))
        .route("/api/generate", post(ollama::generate))
        .route("/api/embed", post(ollama::embeddings::many))
        .route("/api/embeddings", post(ollama::embeddings::one))
        .route("/api/tags", get(ollama::models::tags))
        .route("/api/show", post(ollama::models::show))
        .route("/api/pull", post(ollama::models::pull))
        .route("/api/ps", get(ollama::models::loaded))
        .route(
            "/api/version",
            get(async || Json(json!({"version": ollama::VERSION}))),
        )
        .fallback(async || ApiError::no_such_path())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(middleware::from_fn_with_state(
            Arc::new(access),
            http::guard,
        ))
        .layer(middleware::from_fn(in_its_dialect))
        .layer(middleware::from_fn(request_log::keep))
        .layer(middleware::from_fn(http::count_memory))
        .with_state(models)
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

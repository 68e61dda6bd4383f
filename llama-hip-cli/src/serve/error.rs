//! Failures, and each API's form of them.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use llama_hip::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::problem::Problem;

/// A message may quote the request, which can be megabytes long.
const MAX_CHARACTERS: usize = 2000;

const CRASHED: &str = "model_crashed";
const FAULT: &str = "model_fault";
const OVERWRITTEN: &str = "model_overwritten";
const OUT_OF_MEMORY: &str = "out_of_memory";
const TOO_LONG: &str = "context_length_exceeded";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiError {
    status: u16,
    pub code: String,
    pub problem: Problem,
    pub param: Option<String>,
    retry_seconds: Option<u16>,
    /// The tokens of an input that is too long, and their limit.
    overflow: Option<Box<[usize; 2]>>,
}

#[derive(Clone, Copy)]
pub enum Dialect {
    OpenAi,
    Anthropic,
    Ollama,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &str, problem: impl Into<Problem>) -> Self {
        let Problem { message, fix } = problem.into();
        Self {
            status: status.as_u16(),
            code: code.into(),
            problem: Problem::new(shortened(message), fix),
            param: None,
            retry_seconds: None,
            overflow: None,
        }
    }

    /// The field `param` has a value that cannot be used.
    pub fn invalid(param: impl Display, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        let problem = Problem::new(cause, fix);
        Self::new(StatusCode::BAD_REQUEST, "invalid_value", problem).at(param)
    }

    /// Says which field it is about.
    pub fn at(self, param: impl Display) -> Self {
        let status = self.status();
        let problem = self.problem.about(format_args!("`{param}`"));
        Self {
            param: Some(shortened(param)),
            overflow: self.overflow,
            ..Self::new(status, &self.code, problem)
        }
    }

    pub fn with_fix(mut self, fix: &str) -> Self {
        self.problem.fix = fix.into();
        self
    }

    pub fn internal(problem: impl Into<Problem>) -> Self {
        let problem = problem.into();
        tracing::error!("{problem}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", problem)
    }

    pub fn busy(problem: impl Into<Problem>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", problem).retry_after(Duration::ZERO)
    }

    /// Other requests have the memory that this one needs.
    pub fn overloaded(problem: Problem) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", problem)
            .retry_after(Duration::ZERO)
    }

    pub fn too_large(problem: &str) -> Self {
        let problem = Problem::new(format!("the request {problem}"), "send less at once");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", problem)
    }

    pub fn malformed(problem: &str) -> Self {
        let problem = Problem::new(
            format!("the body {problem}"),
            "send one JSON object, as this path's API takes",
        );
        Self::new(StatusCode::BAD_REQUEST, "invalid_json", problem)
    }

    /// The model cannot be loaded.
    pub fn unavailable(problem: impl Into<Problem>) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "model_unavailable",
            problem,
        )
    }

    /// Its worker died or hung.
    pub fn crashed(problem: Problem) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, CRASHED, problem)
    }

    pub fn stopping() -> Self {
        let problem = Problem::new("the server is stopping", "ask again when it is back");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", problem)
    }

    pub fn retry_after(mut self, pause: Duration) -> Self {
        self.retry_seconds = Some((pause.as_secs() + 1).try_into().unwrap_or(u16::MAX));
        self
    }

    pub fn is_crash(&self) -> bool {
        self.code == CRASHED
    }

    /// Whether only a new worker can mend it.
    pub fn is_lasting(&self) -> bool {
        [FAULT, OVERWRITTEN].contains(&&*self.code)
    }

    pub fn is_lack_of_memory(&self) -> bool {
        self.code == OUT_OF_MEMORY
    }

    fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn no_such_path() -> Self {
        let fix = "use /v1/chat/completions, /v1/responses, /v1/messages, /api/chat, \
                   /v1/embeddings, /v1/models or /health; `llama-hip pull` and `remove` manage models";
        Self::new(
            StatusCode::NOT_FOUND,
            "unknown_url",
            Problem::new("there is no such path", fix),
        )
    }

    pub fn wrong_method() -> Self {
        let problem = Problem::new(
            "this path does not take this method",
            "use one in the Allow header",
        );
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", problem)
    }

    pub fn body(&self, dialect: Dialect) -> Value {
        let kind = match (self.status, dialect) {
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (404, Dialect::Anthropic) => "not_found_error",
            (413, Dialect::Anthropic) => "request_too_large",
            (429, _) => "rate_limit_error",
            (500.., Dialect::Anthropic) => "api_error",
            (500.., _) => "server_error",
            _ => "invalid_request_error",
        };
        let message = self.problem.to_string();
        match dialect {
            Dialect::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": self.param, "code": self.code}})
            }
            Dialect::Anthropic => {
                // Its agents read these words, and shorten their history by the difference.
                let opening = self
                    .overflow
                    .as_deref()
                    .map_or(String::new(), |[tokens, limit]| {
                        format!("prompt is too long: {tokens} tokens > {limit} maximum. ")
                    });
                json!({"type": "error", "error": {"type": kind, "message": format!("{opening}{message}")}})
            }
            Dialect::Ollama => json!({"error": message}),
        }
    }
}

fn shortened(text: impl Display) -> String {
    text.to_string().chars().take(MAX_CHARACTERS).collect()
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (bad, unavailable) = (StatusCode::BAD_REQUEST, StatusCode::SERVICE_UNAVAILABLE);
        match error {
            Error::TooLong {
                tokens,
                limit,
                index,
                ..
            } => {
                // LiteLLM and other clients know an overflow by OpenAI's words, and not by its code.
                let opening = format!("This model's maximum context length is {limit} tokens");
                let mut problem = Problem::from(error).about(opening);
                if index.is_none() {
                    problem.fix = "shorten the prompt, or serve with a larger --ctx".into();
                }
                Self {
                    overflow: Some([tokens, limit].into()),
                    ..Self::new(bad, TOO_LONG, problem)
                }
            }
            Error::InvalidInput { .. }
            | Error::UnknownToken { .. }
            | Error::Template { .. }
            | Error::Constraint { .. } => Self::new(bad, "invalid_value", error),
            Error::Overwritten { .. } => Self::new(unavailable, OVERWRITTEN, error),
            Error::Unsupported { .. } => Self::new(bad, "unsupported", error),
            Error::QueueFull { .. } => Self::busy(error),
            Error::OutOfMemory(_) => Self::new(unavailable, OUT_OF_MEMORY, error),
            Error::Inference { .. } => Self::new(StatusCode::INTERNAL_SERVER_ERROR, FAULT, error),
            Error::Cancelled => Self::stopping(),
            _ => Self::internal(error),
        }
    }
}

/// In OpenAI's form. The error goes along, for a layer that knows of another.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        tracing::debug!("refused with {}: {}", self.status, self.problem);
        let status = self.status();
        let mut response = (status, Json(self.body(Dialect::OpenAi))).into_response();
        let headers = response.headers_mut();
        headers.extend(
            self.retry_seconds
                .map(|seconds| (header::RETRY_AFTER, seconds.into())),
        );
        // The body may be unread, and then the connection cannot carry another request.
        if ![StatusCode::BAD_REQUEST, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}

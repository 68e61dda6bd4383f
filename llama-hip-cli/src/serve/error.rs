//! Failures, in OpenAI's form.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use llama_hip::Error;
use serde_json::{Value, json};

use crate::problem::Problem;

/// A message may quote the request, which can be megabytes long.
const MAX_CHARACTERS: usize = 2000;

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    problem: Problem,
    param: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, problem: impl Into<Problem>) -> Self {
        let Problem { message, fix } = problem.into();
        Self {
            status,
            code,
            problem: Problem::new(shortened(message), fix),
            param: None,
        }
    }

    /// The field `param` has a value that cannot be used.
    pub fn invalid(param: impl Display, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        let problem = Problem::new(cause, fix);
        Self::new(StatusCode::BAD_REQUEST, "invalid_value", problem).at(param)
    }

    /// Says which field it is about.
    pub fn at(self, param: impl Display) -> Self {
        let problem = self.problem.about(format_args!("`{param}`"));
        Self {
            param: Some(shortened(param)),
            ..Self::new(self.status, self.code, problem)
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
        Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", problem)
    }

    pub fn no_such_path() -> Self {
        let fix = "use /v1/chat/completions, /v1/completions, \
                       /v1/embeddings, /v1/models or /health";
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

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.problem.to_string(), "type": kind, "param": self.param, "code": self.code}})
    }
}

fn shortened(text: impl Display) -> String {
    text.to_string().chars().take(MAX_CHARACTERS).collect()
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (bad, unavailable) = (StatusCode::BAD_REQUEST, StatusCode::SERVICE_UNAVAILABLE);
        match error {
            Error::TooLong { limit, .. } => {
                // LiteLLM and other clients know an overflow by OpenAI's words, and not by its code.
                let opening = format!("This model's maximum context length is {limit} tokens");
                let problem = Problem::from(error).about(opening);
                Self::new(bad, "context_length_exceeded", problem)
            }
            Error::InvalidInput { .. }
            | Error::UnknownToken { .. }
            | Error::Template { .. }
            | Error::Constraint { .. } => Self::new(bad, "invalid_value", error),
            Error::Overwritten { .. } => Self::new(unavailable, "model_overwritten", error),
            Error::Unsupported { .. } => Self::new(bad, "unsupported", error),
            Error::QueueFull { .. } => Self::busy(error),
            Error::OutOfMemory(_) => Self::new(unavailable, "out_of_memory", error),
            Error::Cancelled => {
                let problem = Problem::new("the server is stopping", "ask again when it is back");
                Self::new(unavailable, "shutting_down", problem)
            }
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        tracing::debug!("refused with {}: {}", self.status, self.problem);
        let mut response = (self.status, Json(self.body())).into_response();
        let mut set = |name, value| {
            let value = HeaderValue::from_static(value);
            response.headers_mut().insert(name, value);
        };
        match self.status {
            StatusCode::BAD_REQUEST => {}
            StatusCode::TOO_MANY_REQUESTS => set(header::RETRY_AFTER, "1"),
            // The body may be unread, and then the connection cannot carry another request.
            _ => set(header::CONNECTION, "close"),
        }
        if self.status == StatusCode::UNAUTHORIZED {
            set(header::WWW_AUTHENTICATE, "Bearer");
        }
        response
    }
}

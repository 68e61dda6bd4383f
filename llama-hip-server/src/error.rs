//! Failures, and each API's form of them.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use llama_hip::Diagnostic;
use llama_hip::worker::{ErrorKind, RequestError};
use serde_json::{Value, json};

/// A message may quote the request, which can be megabytes long.
const MAX_CHARACTERS: usize = 2000;

#[derive(Clone, Debug)]
pub struct ApiError {
    status: StatusCode,
    pub code: &'static str,
    pub diagnostic: Box<Diagnostic>,
    pub param: Option<String>,
    retry_after: Option<Duration>,
    /// The tokens of an input that is too long, and their limit.
    overflow: Option<[usize; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub enum Dialect {
    OpenAi,
    Anthropic,
    Ollama,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, mut diagnostic: Diagnostic) -> Self {
        diagnostic.cause = shortened(&diagnostic.cause);
        Self {
            status,
            code,
            diagnostic: diagnostic.into(),
            param: None,
            retry_after: None,
            overflow: None,
        }
    }

    /// The field `param` has a value that cannot be used.
    pub fn invalid(param: impl Display, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        RequestError::invalid(param, cause, fix).into()
    }

    /// Says which field it is about.
    pub fn at(mut self, param: impl Display) -> Self {
        self.diagnostic.cause = shortened(format_args!("`{param}`: {}", self.diagnostic.cause));
        self.param = Some(shortened(param));
        self
    }

    pub fn with_fix(mut self, fix: &str) -> Self {
        self.diagnostic.fix = fix.into();
        self
    }

    pub fn malformed(how: &str) -> Self {
        let fix = "send one JSON object, as this path's API takes";
        RequestError::new(
            ErrorKind::Malformed,
            Diagnostic::new(format!("the body {how}"), fix),
        )
        .into()
    }

    pub fn no_such_path() -> Self {
        let fix = "use /v1/chat/completions, /v1/responses, /v1/messages, /api/chat, \
                   /v1/embeddings, /v1/models or /health; `llama-hip pull` and `remove` manage models";
        Self::new(
            StatusCode::NOT_FOUND,
            "unknown_url",
            Diagnostic::new("there is no such path", fix),
        )
    }

    pub fn wrong_method() -> Self {
        let problem = Diagnostic::new(
            "this path does not take this method",
            "use one in the Allow header",
        );
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", problem)
    }

    pub fn body(&self, dialect: Dialect) -> Value {
        let kind = match (self.status.as_u16(), dialect) {
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (404, Dialect::Anthropic) => "not_found_error",
            (413, Dialect::Anthropic) => "request_too_large",
            (429, _) => "rate_limit_error",
            (500.., Dialect::Anthropic) => "api_error",
            (500.., _) => "server_error",
            _ => "invalid_request_error",
        };
        let message = self.diagnostic.to_string();
        match dialect {
            Dialect::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": self.param, "code": self.code}})
            }
            Dialect::Anthropic => {
                // Its agents read these words, and shorten their history by the difference.
                let opening = self.overflow.map_or(String::new(), |[tokens, limit]| {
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

/// Gives each kind its status and code, and names the setting of the server that would mend it.
impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        use ErrorKind::*;
        let (bad, down) = (StatusCode::BAD_REQUEST, StatusCode::SERVICE_UNAVAILABLE);
        let (status, code) = match error.kind {
            InvalidValue | TooManyChoices | CannotGenerate => (bad, "invalid_value"),
            Malformed => (bad, "invalid_json"),
            TooLong { .. } => (bad, "context_length_exceeded"),
            Unsupported => (bad, "unsupported"),
            AnswerTooLarge => (bad, "answer_too_large"),
            TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            AnswerNotRead => (StatusCode::REQUEST_TIMEOUT, "client_too_slow"),
            QueueFull => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Overloaded => (down, "overloaded"),
            Unavailable => (down, "model_unavailable"),
            OutOfMemory => (down, "out_of_memory"),
            Overwritten => (down, "model_overwritten"),
            EngineStopped => (down, "engine_stopped"),
            Crashed | Hung => (down, "model_crashed"),
            Stopping => (down, "shutting_down"),
            DeviceFault => (StatusCode::INTERNAL_SERVER_ERROR, "model_fault"),
            Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal_error"),
        };
        let (mut diagnostic, mut overflow) = (*error.diagnostic, None);
        let fix = &mut diagnostic.fix;
        match error.kind {
            QueueFull => *fix = "try again later, or raise --queue".into(),
            TooManyChoices => *fix += ", or raise --queue",
            CannotGenerate => fix.insert_str(0, "use /v1/embeddings or /v1/rerank, or "),
            Crashed => *fix += ", and check any --rpc server",
            Hung => *fix += "; check any --rpc server, and on a slow machine raise --hang-timeout",
            TooLong {
                tokens,
                limit,
                is_prompt,
            } => {
                *fix = match is_prompt {
                    true => "shorten the prompt, or serve with a larger --ctx".into(),
                    false => {
                        "split the text, send `\"truncate\": true`, or serve with --truncate".into()
                    }
                };
                // LiteLLM and other clients know an overflow by OpenAI's words, and not by its code.
                let opening = format!("This model's maximum context length is {limit} tokens");
                (diagnostic, overflow) = (diagnostic.about(opening), Some([tokens, limit]));
            }
            _ => {}
        }
        let is_passing = matches!(error.kind, QueueFull | Overloaded);
        let converted = Self {
            retry_after: error.retry_after.or(is_passing.then_some(Duration::ZERO)),
            overflow,
            ..Self::new(status, code, diagnostic)
        };
        error.param.into_iter().fold(converted, Self::at)
    }
}

impl From<llama_hip::Error> for ApiError {
    fn from(error: llama_hip::Error) -> Self {
        RequestError::from(error).into()
    }
}

/// In OpenAI's form. The error goes along, for a layer that knows of another.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        tracing::debug!("refused with {}: {}", self.status.as_u16(), self.diagnostic);
        let status = self.status;
        let mut response = (status, Json(self.body(Dialect::OpenAi))).into_response();
        let headers = response.headers_mut();
        headers.extend(
            self.retry_after
                .map(|pause| (header::RETRY_AFTER, (pause.as_secs() + 1).into())),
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

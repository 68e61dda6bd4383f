//! From a request's body to its execution.

use std::sync::Arc;

use axum::extract::{self, FromRequest};
use llama_hip::Diagnostic;
use llama_hip::worker::{
    ChatRequest, Inspected, Inspection, PoolingOutput, Report, Request, RequestError,
};
use serde_json::Value;

use super::fields::Fields;
use crate::error::ApiError;
use crate::execution::Execution;
use crate::http::Body;
use crate::metrics::Metrics;
use crate::models::{Models, ServedModel};
use crate::request_log::RequestLog;

pub struct ApiRequest {
    models: Arc<Models>,
    log: RequestLog,
    body: Body,
}

/// The model that a request has named.
pub struct Target {
    metrics: Arc<Metrics>,
    pub model: Arc<ServedModel>,
    log: RequestLog,
}

impl FromRequest<Arc<Models>> for ApiRequest {
    type Rejection = ApiError;

    async fn from_request(
        mut request: extract::Request,
        models: &Arc<Models>,
    ) -> Result<Self, ApiError> {
        let log = request.extensions_mut().remove();
        Ok(Self {
            models: Arc::clone(models),
            log: log.expect("an outer layer gives each request one"),
            body: Body::from_request(request, models).await?,
        })
    }
}

impl ApiRequest {
    /// Calls `read` on a thread of its own.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(Fields, Target) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let Self { models, log, body } = self;
        body.read(move |fields| {
            let fields = Fields::from(fields);
            // Ollama's older clients send `name`.
            let name = fields
                .get("model")
                .or(fields.get("name"))
                .and_then(Value::as_str);
            let model = models.find(name.unwrap_or_default())?;
            read(
                fields,
                Target {
                    metrics: Arc::clone(&models.metrics),
                    model,
                    log,
                },
            )
        })
        .await
    }

    /// Has the model embed or rerank. Also gives the model's name, and what `read` kept.
    pub async fn pool<T: Send + 'static>(
        self,
        read: impl FnOnce(Fields) -> Result<(Request, T), ApiError> + Send + 'static,
    ) -> Result<(PoolingOutput, String, T), ApiError> {
        let reading = self.read(|fields, target| {
            let (request, kept) = read(fields)?;
            Ok((target.execute(&request), kept))
        });
        let (mut execution, kept) = reading.await?;
        let output = pooled(&mut execution).await?;
        Ok((output, execution.model.name.clone(), kept))
    }

    pub async fn count_tokens(
        self,
        read: impl FnOnce(Fields) -> Result<Box<ChatRequest>, ApiError> + Send + 'static,
    ) -> Result<usize, ApiError> {
        let reading =
            self.read(|fields, target| Ok(target.execute(&Request::CountTokens(read(fields)?))));
        match reading.await?.next().await? {
            Report::TokenCount(tokens) => Ok(tokens),
            _ => Err(wrong_report()),
        }
    }

    pub async fn inspect(
        self,
        read: impl FnOnce(Fields) -> Result<Inspection, ApiError> + Send + 'static,
    ) -> Result<Inspected, ApiError> {
        let reading =
            self.read(|fields, target| Ok(target.execute(&Request::Inspect(read(fields)?))));
        match reading.await?.next().await? {
            Report::Inspected(inspected) => Ok(inspected),
            _ => Err(wrong_report()),
        }
    }
}

/// The result of a request that embeds or reranks.
pub async fn pooled(execution: &mut Execution) -> Result<PoolingOutput, ApiError> {
    loop {
        match execution.next().await? {
            Report::Running => {}
            Report::Pooled(output) => return Ok(output),
            _ => return Err(wrong_report()),
        }
    }
}

fn wrong_report() -> ApiError {
    RequestError::internal(Diagnostic::new(
        "the model answered another request",
        "ask again",
    ))
    .into()
}

impl Target {
    pub fn execute(self, request: &Request) -> Execution {
        Execution::new(self.model, request, self.metrics, self.log)
    }
}

//! From a request's body to a task for its model.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use serde_json::Value;

use super::fields::Fields;
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::fleet::{Exchange, Fleet, Served};
use crate::serve::http::Body;
use crate::serve::record::Record;
use crate::serve::task::{Inspected, Inspection, Measured, Report, Task};
use crate::serve::wire::encode;

pub struct Incoming {
    fleet: Arc<Fleet>,
    record: Record,
    body: Body,
}

/// The model that a request has named.
pub struct Target {
    pub fleet: Arc<Fleet>,
    pub model: Arc<Served>,
    record: Record,
}

impl FromRequest<Arc<Fleet>> for Incoming {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, fleet: &Arc<Fleet>) -> Result<Self, ApiError> {
        let record = request.extensions_mut().remove();
        Ok(Self {
            fleet: Arc::clone(fleet),
            record: record.expect("the outermost layer gives each request one"),
            body: Body::from_request(request, fleet).await?,
        })
    }
}

impl Incoming {
    /// Calls `read` on a thread of its own.
    pub async fn read<T: Send + 'static>(
        self,
        read: impl FnOnce(Fields, Target) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let Self {
            fleet,
            record,
            body,
        } = self;
        body.read(move |fields| {
            let fields = Fields::from(fields);
            // Ollama's older clients send `name`.
            let name = fields
                .get("model")
                .or(fields.get("name"))
                .and_then(Value::as_str);
            let model = Arc::clone(fleet.find(name.unwrap_or_default())?);
            read(
                fields,
                Target {
                    fleet,
                    model,
                    record,
                },
            )
        })
        .await
    }

    /// Has the model do a task that generates nothing. Also gives the model's name, and what `read` kept.
    pub async fn measure<T: Send + 'static>(
        self,
        read: impl FnOnce(Fields) -> Result<(Task, T), ApiError> + Send + 'static,
    ) -> Result<(Measured, String, T), ApiError> {
        let reading = self.read(|fields, target| {
            let (task, kept) = read(fields)?;
            Ok((target.exchange(&task), kept))
        });
        let (mut exchange, kept) = reading.await?;
        let measured = measured(&mut exchange).await?;
        Ok((measured, exchange.model().name().into(), kept))
    }

    pub async fn inspect(
        self,
        read: impl FnOnce(Fields) -> Result<Inspection, ApiError> + Send + 'static,
    ) -> Result<Inspected, ApiError> {
        let reading =
            self.read(|fields, target| Ok(target.exchange(&Task::Inspect(read(fields)?))));
        match reading.await?.next().await? {
            Report::Inspected(inspected) => Ok(inspected),
            _ => Err(another_task()),
        }
    }
}

/// The result of a task that embeds, ranks or counts.
pub async fn measured(exchange: &mut Exchange) -> Result<Measured, ApiError> {
    match exchange.next().await? {
        Report::Measured(measured) => Ok(measured),
        _ => Err(another_task()),
    }
}

fn another_task() -> ApiError {
    ApiError::internal(Problem::new("the model answered another task", "ask again"))
}

impl Target {
    pub fn exchange(self, task: &Task) -> Exchange {
        Exchange::new(self.fleet, self.model, encode(task), self.record)
    }
}

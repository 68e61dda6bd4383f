//! `/api/embed`, and the older `/api/embeddings`.

use std::time::Instant;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keep_alive::KeepAlive;
use super::request::num_ctx;
use crate::serve::api::catalog;
use crate::serve::api::fields::{self, Fields};
use crate::serve::api::request::{Incoming, measured};
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::fleet::Served;
use crate::serve::task::{Embedding, Measured, Passage, Task};

#[derive(Deserialize)]
struct Request {
    #[serde(
        default,
        alias = "prompt",
        deserialize_with = "crate::flags::one_or_more"
    )]
    input: Vec<String>,
    truncate: Option<bool>,
    dimensions: Option<usize>,
}

#[derive(Serialize)]
struct Many {
    model: String,
    embeddings: Vec<Vec<f32>>,
    total_duration: u64,
    prompt_eval_count: usize,
}

#[derive(Serialize)]
pub struct One {
    embedding: Vec<f32>,
}

pub async fn many(request: Incoming) -> Result<Response, ApiError> {
    let started = Instant::now();
    let (measured, model) = embed(request).await?;
    let answer = Many {
        model,
        embeddings: measured.vectors,
        total_duration: started.elapsed().as_nanos() as u64,
        prompt_eval_count: measured.tokens,
    };
    blocking(move || Ok(Json(answer).into_response())).await
}

pub async fn one(request: Incoming) -> Result<Json<One>, ApiError> {
    let (measured, _) = embed(request).await?;
    Ok(Json(One {
        embedding: measured.vectors.into_iter().next().unwrap_or_default(),
    }))
}

/// Also gives the model's name.
async fn embed(request: Incoming) -> Result<(Measured, String), ApiError> {
    let reading = request.read(|fields, target| {
        let keep_alive = KeepAlive::read(&fields, &target.model)?;
        let is_cramped = num_ctx(&fields)?.is_some_and(|tokens| is_cramped(&target.model, tokens));
        let task = read(&fields, is_cramped)?;
        Ok((target.exchange(&task), keep_alive, is_cramped))
    });
    let (mut exchange, keep_alive, is_cramped) = reading.await?;
    let measured = measured(&mut exchange).await;
    keep_alive.apply();
    match measured {
        Ok(measured) => Ok((measured, exchange.model().name().into())),
        Err(error) if is_cramped && error.code == "context_length_exceeded" => {
            Err(error.with_fix("split the text, or serve with a larger --ctx"))
        }
        Err(error) => Err(error),
    }
}

/// Whether `--ctx` leaves the model a smaller window than `num_ctx` would, to which no text may be cut.
fn is_cramped(model: &Served, num_ctx: usize) -> bool {
    let trained = || catalog::describe(model).ok()?.info.context_length();
    let ctx = model.spec.worker.flags.loading.ctx;
    ctx.is_some_and(|ctx| ctx < num_ctx && trained().is_none_or(|trained| ctx < trained as usize))
}

/// An empty input only loads the model.
fn read(fields: &Fields, is_cramped: bool) -> Result<Task, ApiError> {
    let mut request: Request = fields.read()?;
    if ["input", "prompt"]
        .iter()
        .any(|name| fields.get(name) == Some(&Value::from("")))
    {
        request.input.clear();
    }
    let task = Embedding {
        texts: Passage::all(fields::bounded("input", request.input)?),
        truncates: Some(request.truncate != Some(false) && !is_cramped),
        dimensions: request.dimensions.filter(|&count| count > 0),
        ..Embedding::default()
    };
    Ok(Task::Embed(task))
}

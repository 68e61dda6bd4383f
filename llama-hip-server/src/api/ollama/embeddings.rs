//! `/api/embed`, and the older `/api/embeddings`.

use std::time::Instant;

use axum::Json;
use axum::response::{IntoResponse, Response};
use llama_hip::worker::{Embedding, Passage, PoolingOutput, Request, blocking};
use llama_hip::{Builder, EmbedOptions};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keep_alive::KeepAlive;
use super::request::num_ctx;
use crate::api::catalog;
use crate::api::fields::{self, Fields};
use crate::api::request::{ApiRequest, pooled};
use crate::error::ApiError;
use crate::models::ServedModel;

#[derive(Deserialize)]
struct Params {
    #[serde(
        default,
        alias = "prompt",
        deserialize_with = "crate::api::sampling::one_or_more"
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

pub async fn many(request: ApiRequest) -> Result<Response, ApiError> {
    let started = Instant::now();
    let (output, model) = embed(request).await?;
    let answer = Many {
        model,
        embeddings: output.vectors,
        total_duration: started.elapsed().as_nanos() as u64,
        prompt_eval_count: output.tokens,
    };
    blocking(move || Ok(Json(answer).into_response())).await
}

pub async fn one(request: ApiRequest) -> Result<Json<One>, ApiError> {
    let (output, _) = embed(request).await?;
    Ok(Json(One {
        embedding: output.vectors.into_iter().next().unwrap_or_default(),
    }))
}

/// Also gives the model's name.
async fn embed(request: ApiRequest) -> Result<(PoolingOutput, String), ApiError> {
    let reading = request.read(|fields, target| {
        let keep_alive = KeepAlive::read(&fields, &target.model)?;
        let is_cramped = num_ctx(&fields)?.is_some_and(|tokens| is_cramped(&target.model, tokens));
        let task = read(&fields, is_cramped)?;
        Ok((target.execute(&task), keep_alive, is_cramped))
    });
    let (mut execution, keep_alive, is_cramped) = reading.await?;
    let output = pooled(&mut execution).await;
    keep_alive.apply();
    match output {
        Ok(output) => Ok((output, execution.model.name.clone())),
        Err(error) if is_cramped && error.code == "context_length_exceeded" => {
            Err(error.with_fix("split the text, or serve with a larger --ctx"))
        }
        Err(error) => Err(error),
    }
}

/// Whether `--ctx` leaves the model a smaller window than `num_ctx` would, to which no text may be cut.
fn is_cramped(model: &ServedModel, num_ctx: usize) -> bool {
    let trained = || catalog::describe(model).ok()?.info.context_length();
    let ctx = model.config.context_size();
    ctx.is_some_and(|ctx| ctx < num_ctx && trained().is_none_or(|trained| ctx < trained as usize))
}

/// An empty input only loads the model.
fn read(fields: &Fields, is_cramped: bool) -> Result<Request, ApiError> {
    let mut request: Params = fields.read()?;
    if ["input", "prompt"]
        .iter()
        .any(|name| fields.get(name) == Some(&Value::from("")))
    {
        request.input.clear();
    }
    let task = Embedding {
        texts: Passage::all(fields::bounded("input", request.input)?),
        options: EmbedOptions::new()
            .truncate(request.truncate != Some(false) && !is_cramped)
            .with(
                request.dimensions.filter(|&count| count > 0),
                EmbedOptions::dimensions,
            ),
        most_tokens: None,
    };
    Ok(Request::Embed(task))
}

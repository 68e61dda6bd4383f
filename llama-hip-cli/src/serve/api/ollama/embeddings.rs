//! `/api/embed`, and the older `/api/embeddings`.

use std::time::Instant;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::serve::api::fields::{self, Fields};
use crate::serve::api::request::Incoming;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::task::{Embedding, Task};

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
    let (measured, model, ()) = request.measure(read).await?;
    let answer = Many {
        model,
        embeddings: measured.vectors,
        total_duration: started.elapsed().as_nanos() as u64,
        prompt_eval_count: measured.tokens,
    };
    blocking(move || Ok(Json(answer).into_response())).await
}

pub async fn one(request: Incoming) -> Result<Json<One>, ApiError> {
    let (measured, ..) = request.measure(read).await?;
    Ok(Json(One {
        embedding: measured.vectors.into_iter().next().unwrap_or_default(),
    }))
}

/// An empty input only loads the model.
fn read(fields: Fields) -> Result<(Task, ()), ApiError> {
    let mut request: Request = fields.read()?;
    if ["input", "prompt"]
        .iter()
        .any(|name| fields.get(name) == Some(&Value::from("")))
    {
        request.input.clear();
    }
    let task = Embedding {
        texts: fields::bounded("input", request.input)?,
        truncates: request.truncate.or(Some(true)),
        dimensions: request.dimensions.filter(|&count| count > 0),
        ..Embedding::default()
    };
    Ok((Task::Embed(task), ()))
}

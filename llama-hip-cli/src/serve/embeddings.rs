//! `/v1/embeddings`

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use llama_hip::{Cancel, EmbedOptions};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::body::Body;
use super::error::ApiError;
use super::state::{Server, blocking};
use crate::problem::Problem;

/// OpenAI's limit.
const MAX_TEXTS: usize = 2048;

#[derive(Deserialize)]
struct Request {
    #[serde(deserialize_with = "crate::flags::one_or_more")]
    input: Vec<String>,
    encoding_format: Option<Encoding>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Float,
    Base64,
}

/// Not a `Value`, which takes 18 times the memory of an `f32` and prints twice the digits.
#[derive(Serialize)]
struct Answer<'a> {
    object: &'a str,
    data: Vec<Item>,
    model: &'a str,
    usage: serde_json::Value,
}

#[derive(Serialize)]
struct Item {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Float(Vec<f32>),
    Base64(String),
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub async fn answer(State(server): State<Arc<Server>>, body: Body) -> Result<Response, ApiError> {
    let _place = server.embedding.places.try_acquire().map_err(|_| {
        ApiError::busy(Problem::new(
            "the queue of embeddings is full",
            "try again later, or raise --queue",
        ))
    })?;
    let size = server.model.info().embedding_length();
    let request = blocking(move || parse(body, size)).await?;

    // A closed connection drops this future, and the turn lasts until the work has really stopped.
    let turn = Arc::clone(&server.embedding.turn).lock_owned().await;
    let cancel = CancelOnDrop(Cancel::new());
    let (server, options) = (Arc::clone(&server), EmbedOptions::new().cancel(&cancel.0));
    blocking(move || {
        let _turn = turn;
        let embeddings = server.model.embed_with(&request.input, &options)?;
        let item = |(index, vector): (usize, Vec<f32>)| Item {
            object: "embedding",
            index,
            embedding: match request.encoding_format {
                None | Some(Encoding::Float) => Vector::Float(vector),
                Some(Encoding::Base64) => {
                    let bytes = vector.into_iter().flat_map(f32::to_le_bytes);
                    Vector::Base64(BASE64_STANDARD.encode(Vec::from_iter(bytes)))
                }
            },
        };
        let tokens = embeddings.usage.prompt_tokens;
        let answer = Answer {
            object: "list",
            data: embeddings
                .vectors
                .into_iter()
                .enumerate()
                .map(item)
                .collect(),
            model: &server.name,
            usage: json!({"prompt_tokens": tokens, "total_tokens": tokens}),
        };
        Ok(Json(answer).into_response())
    })
    .await
}

fn parse(body: Body, size: Option<u32>) -> Result<Request, ApiError> {
    let fields = body.parse()?;
    fields.refuse("dimensions", size.into())?;
    let request: Request = fields.read()?;
    match request.input.len() {
        1..=MAX_TEXTS => Ok(request),
        count => Err(ApiError::invalid(
            "input",
            format!("it has {count} texts"),
            format!("send 1 to {MAX_TEXTS} at once"),
        )),
    }
}

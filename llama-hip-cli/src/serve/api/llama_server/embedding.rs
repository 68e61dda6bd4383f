//! `/embedding`

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::serve::api::openai;
use crate::serve::api::request::Incoming;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;

#[derive(Serialize)]
struct Item {
    index: usize,
    /// Without pooling, which llama-server can turn off, each token would have a vector.
    embedding: [Vec<f32>; 1],
}

pub async fn embedding(request: Incoming) -> Result<Response, ApiError> {
    let measuring = request.measure(|mut fields| {
        fields.merge("content", "input", "")?;
        openai::embeddings::read(fields)
    });
    let vectors = measuring.await?.0.vectors.into_iter().enumerate();
    let items = Vec::from_iter(vectors.map(|(index, vector)| Item {
        index,
        embedding: [vector],
    }));
    blocking(move || Ok(Json(items).into_response())).await
}

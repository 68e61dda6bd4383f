//! `/embedding`

use axum::Json;
use axum::response::{IntoResponse, Response};
use llama_hip::worker::blocking;
use serde::Serialize;

use crate::api::openai;
use crate::api::request::ApiRequest;
use crate::error::ApiError;

#[derive(Serialize)]
struct Item {
    index: usize,
    /// Without pooling, which llama-server can turn off, each token would have a vector.
    embedding: [Vec<f32>; 1],
}

pub async fn embedding(request: ApiRequest) -> Result<Response, ApiError> {
    let measuring = request.pool(|mut fields| {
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

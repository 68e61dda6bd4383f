//! `/v1/rerank`, as the clients of Cohere, Jina and Text Embeddings Inference use it.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::Answer;
use super::fields::{self, Fields};
use super::request::Incoming;
use crate::serve::error::ApiError;
use crate::serve::task::{Reranking, Task};

#[derive(Deserialize)]
struct Request {
    query: String,
    #[serde(alias = "texts")]
    documents: Vec<Document>,
    top_n: Option<usize>,
    #[serde(default, alias = "return_text")]
    return_documents: bool,
    #[serde(default)]
    raw_scores: bool,
    truncate: Option<bool>,
    /// Text Embeddings Inference, whose requests have `texts`, answers with a bare array.
    #[serde(skip)]
    wants_array: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an object with a text")]
enum Document {
    Plain(String),
    Wrapped { text: String },
}

impl Document {
    fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Wrapped { text }) = self;
        text
    }
}

pub async fn answer(request: Incoming) -> Result<Json<Value>, ApiError> {
    let (measured, model, request) = request.measure(read).await?;
    let mut ranked = Vec::from_iter(measured.scores.into_iter().enumerate());
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(
        request
            .top_n
            .filter(|&count| count > 0)
            .unwrap_or(usize::MAX),
    );
    let result = |(index, score): (usize, f32)| {
        // Their clients compare it with thresholds between 0 and 1.
        let relevance = match request.raw_scores {
            true => Some(score.into()),
            false => measured.relevance.get(index).copied(),
        };
        let (score_key, text_key) = match request.wants_array {
            true => ("score", "text"),
            false => ("relevance_score", "document"),
        };
        let mut result = json!({"index": index, score_key: relevance});
        if request.return_documents {
            let text = json!(request.documents.get(index).map(Document::text));
            result[text_key] = if request.wants_array {
                text
            } else {
                json!({"text": text})
            };
        }
        result
    };
    let results = Value::from_iter(ranked.into_iter().map(result));
    if request.wants_array {
        return Ok(Json(results));
    }
    Ok(Json(json!({
        "id": format!("rerank-{}", Answer::new(&model).id),
        "model": model,
        "object": "list",
        "results": results,
        "usage": {"prompt_tokens": measured.tokens, "total_tokens": measured.tokens},
    })))
}

fn read(fields: Fields) -> Result<(Task, Request), ApiError> {
    fields
        .refuse("rank_fields", json!(["text"]))
        .or(fields.refuse("rank_fields", Value::Null))?;
    let request = Request {
        wants_array: fields.get("texts").is_some(),
        ..fields.read()?
    };
    let task = Reranking {
        query: request.query.clone(),
        texts: fields::bounded(
            "documents",
            request
                .documents
                .iter()
                .map(|document| document.text().into())
                .collect(),
        )?,
        truncates: request.truncate.unwrap_or(true),
    };
    Ok((Task::Rerank(task), request))
}

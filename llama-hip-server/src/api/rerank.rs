//! `/v1/rerank`, as the clients of Cohere, Jina and Text Embeddings Inference use it.

use axum::Json;
use llama_hip::RerankOptions;
use llama_hip::worker::{Request, Reranking};
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::Answer;
use super::fields::{self, Fields};
use super::request::ApiRequest;
use crate::error::ApiError;

#[derive(Deserialize)]
struct Params {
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

pub async fn answer(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let (output, model, request) = request.pool(read).await?;
    let mut ranked = Vec::from_iter(output.scores.into_iter().enumerate());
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
            false => output.relevance.get(index).copied(),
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
        "usage": {"prompt_tokens": output.tokens, "total_tokens": output.tokens},
    })))
}

fn read(fields: Fields) -> Result<(Request, Params), ApiError> {
    fields
        .refuse("rank_fields", json!(["text"]))
        .or(fields.refuse("rank_fields", Value::Null))?;
    let request = Params {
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
        options: RerankOptions::new().truncate(request.truncate.unwrap_or(true)),
    };
    Ok((Request::Rerank(task), request))
}

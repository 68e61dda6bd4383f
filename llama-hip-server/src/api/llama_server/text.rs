//! `/tokenize`, `/detokenize` and `/apply-template`

use axum::Json;
use axum::response::{IntoResponse, Response};
use llama_hip::Token;
use llama_hip::worker::{Inspected, Inspection, blocking};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::logprobs::Lazy;
use crate::api::openai;
use crate::api::request::ApiRequest;
use crate::error::ApiError;

#[derive(Serialize, Deserialize)]
struct Tokens<T> {
    tokens: T,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Id(Token),
    Text {
        id: Token,
        piece: &'a str,
    },
    /// Part of a character.
    Bytes {
        id: Token,
        piece: &'a [u8],
    },
}

#[derive(Deserialize)]
struct Ending {
    add_generation_prompt: Option<bool>,
}

pub async fn tokenize(request: ApiRequest) -> Result<Response, ApiError> {
    let inspecting = request.inspect(|fields| fields.read().map(Inspection::Tokenize));
    let Inspected {
        tokens, spellings, ..
    } = inspecting.await?;
    blocking(move || {
        let entry = |&id: &Token| match spellings.get(&id) {
            None => Entry::Id(id),
            Some(piece) => str::from_utf8(piece).map_or(Entry::Bytes { id, piece }, |piece| {
                Entry::Text { id, piece }
            }),
        };
        let tokens = Lazy(tokens.iter().map(entry));
        Ok(Json(Tokens { tokens }).into_response())
    })
    .await
}

pub async fn detokenize(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let inspecting =
        request.inspect(|fields| Ok(Inspection::Detokenize(fields.read::<Tokens<_>>()?.tokens)));
    Ok(Json(json!({"content": inspecting.await?.text})))
}

pub async fn apply_template(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let inspecting = request.inspect(|fields| {
        Ok(Inspection::ApplyTemplate {
            chat: openai::request::read(&fields)?.0,
            add_generation_prompt: fields.read::<Ending>()?.add_generation_prompt != Some(false),
        })
    });
    Ok(Json(json!({"prompt": inspecting.await?.text})))
}

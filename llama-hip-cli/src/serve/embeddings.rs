//! `/v1/embeddings`

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use llama_hip::{Error, Model};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::Body;
use super::embedding_queue::Embedded;
use super::error::ApiError;
use super::fields::Fields;
use super::state::{Server, blocking};
use crate::problem::Problem;

/// OpenAI's limit.
const MAX_TEXTS: usize = 2048;

#[derive(Deserialize)]
struct Request {
    #[serde(deserialize_with = "crate::flags::one_or_more")]
    input: Vec<String>,
    encoding_format: Option<Encoding>,
    truncate: Option<Truncate>,
    /// vLLM's: a length, or -1 for the model's window.
    truncate_prompt_tokens: Option<i64>,
}

/// The clients of Cohere and NVIDIA name the side.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE", expecting = "expected true or false")]
enum Truncate {
    None,
    End,
    #[serde(untagged)]
    Switch(bool),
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
    usage: Value,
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

pub async fn answer(State(server): State<Arc<Server>>, body: Body) -> Result<Response, ApiError> {
    let _place = server.embedding.places.try_acquire().map_err(|_| {
        ApiError::busy(Problem::new(
            "the queue of embeddings is full",
            "try again later, or raise --queue",
        ))
    })?;
    let shared = Arc::clone(&server);
    let reading = body.read(move |fields| {
        let request = read(&fields, &shared.model)?;
        Ok((request.truncates(&shared.model)?, request))
    });
    let (truncates, request) = reading.await?;

    let interest = server.interest();
    let truncates = truncates.unwrap_or(server.truncate);
    let embedding = server
        .embedding
        .embed(request.input, truncates, interest.flag());
    let Embedded { vectors, tokens } = embedding.await?.map_err(naming_the_text)?;
    let server = Arc::clone(&server);
    blocking(move || {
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
        let answer = Answer {
            object: "list",
            data: vectors.into_iter().enumerate().map(item).collect(),
            model: &server.name,
            usage: json!({"prompt_tokens": tokens, "total_tokens": tokens}),
        };
        Ok(Json(answer).into_response())
    })
    .await
}

fn read(fields: &Fields, model: &Model) -> Result<Request, ApiError> {
    fields.refuse("dimensions", model.info().embedding_length())?;
    fields.refuse("normalize", true)?;
    fields.refuse("embd_normalize", 2)?;
    fields.refuse("add_special_tokens", true)?;
    fields.refuse("truncation_side", "right")?;
    // They are most likely OpenAI's ids, which here would spell another text.
    let first = fields.get("input").map_or(&Value::Null, |input| &input[0]);
    if first.is_number() || first[0].is_number() {
        return Err(ApiError::invalid(
            "input",
            "it has token ids, in place of a string or an array of strings",
            "send text; give LangChain's OpenAIEmbeddings check_embedding_ctx_length=False",
        ));
    }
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

impl Request {
    /// Whether to cut a text to the model's window, if the request says.
    fn truncates(&self, model: &Model) -> Result<Option<bool>, ApiError> {
        let trained = model.info().context_length().unwrap_or(u32::MAX);
        let window = model.context_size().min(trained as usize);
        let most = self.truncate_prompt_tokens.map(usize::try_from);
        if let Some(Ok(most)) = most
            && most < window
        {
            for (index, text) in self.input.iter().enumerate() {
                if model.tokenize(text)?.len() > most {
                    return Err(ApiError::invalid(
                        "truncate_prompt_tokens",
                        format!("input[{index}] is longer, and can only be cut to {window} tokens"),
                        "send -1, or a shorter text",
                    ));
                }
            }
        }
        Ok(match &self.truncate {
            None => most.map(|_| true),
            Some(Truncate::End) => Some(true),
            Some(Truncate::None) => Some(false),
            Some(Truncate::Switch(is_on)) => Some(*is_on),
        })
    }
}

fn naming_the_text(error: Error) -> ApiError {
    match error {
        Error::TooLong {
            index: Some(index), ..
        } => ApiError::from(error)
            .at(format!("input[{index}]"))
            .with_fix("split the text, send `\"truncate\": true`, or serve with --truncate"),
        error => error.into(),
    }
}

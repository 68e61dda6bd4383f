//! `/v1/embeddings`

use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use llama_hip::Token;
use llama_hip::worker::{Embedding, Passage, PoolingOutput, Request, blocking};
use llama_hip::{Builder, EmbedOptions, TextKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::fields::{self, Fields};
use crate::api::request::ApiRequest;
use crate::error::ApiError;

#[derive(Deserialize)]
struct Params {
    input: Texts,
    encoding_format: Option<Encoding>,
    dimensions: Option<usize>,
    truncate: Option<Truncate>,
    /// vLLM's: a length, or -1 for the model's window.
    truncate_prompt_tokens: Option<i64>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string, an array of strings, or token ids"
)]
enum Texts {
    Many(Vec<Text>),
    One(Text),
    Tokens(Vec<Token>),
    ManyTokens(Vec<Vec<Token>>),
}

/// The objects are llama-server's.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Text {
    Plain(String),
    Wrapped { prompt_string: String },
    Parts { content: Vec<InputPart> },
}

#[derive(Deserialize)]
struct InputPart {
    text: String,
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        match text {
            Text::Plain(text)
            | Text::Wrapped {
                prompt_string: text,
            } => text,
            Text::Parts { content } => content.into_iter().map(|part| part.text).collect(),
        }
    }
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
pub enum Encoding {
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

pub async fn answer(headers: HeaderMap, request: ApiRequest) -> Result<Response, ApiError> {
    let client = headers
        .get(header::USER_AGENT)
        .map(|name| name.to_str().unwrap_or_default());
    let is_openais = client.is_some_and(|name| name.contains("OpenAI/"));
    let read = move |fields: Fields| {
        // LangChain tokenizes for OpenAI's models, and its ids would spell another text here.
        let first = fields.get("input").map_or(&Value::Null, |input| &input[0]);
        if is_openais && (first.is_number() || first[0].is_number()) {
            return Err(ApiError::invalid(
                "input",
                "it has token ids from OpenAI's client, which are most likely not this model's",
                "send text; give LangChain's OpenAIEmbeddings check_embedding_ctx_length=False",
            ));
        }
        read(fields)
    };
    let (
        PoolingOutput {
            vectors, tokens, ..
        },
        model,
        encoding,
    ) = request.pool(read).await?;
    blocking(move || {
        let item = |(index, vector): (usize, Vec<f32>)| Item {
            object: "embedding",
            index,
            embedding: match encoding {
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
            model: &model,
            usage: json!({"prompt_tokens": tokens, "total_tokens": tokens}),
        };
        Ok(Json(answer).into_response())
    })
    .await
}

pub fn read(fields: Fields) -> Result<(Request, Option<Encoding>), ApiError> {
    fields.refuse("normalize", true)?;
    fields.refuse("embd_normalize", 2)?;
    fields.refuse("add_special_tokens", true)?;
    fields.refuse("truncation_side", "right")?;
    let request: Params = fields.read()?;
    let texts = match request.input {
        Texts::One(text) => vec![Passage::Text(text.into())],
        Texts::Many(texts) => Passage::all(texts.into_iter().map(Into::into).collect()),
        Texts::Tokens(tokens) => vec![Passage::Tokens(tokens)],
        Texts::ManyTokens(lists) => lists.into_iter().map(Passage::Tokens).collect(),
    };
    if texts.is_empty() {
        return Err(ApiError::invalid(
            "input",
            "it has 0 texts",
            "send at least one",
        ));
    }
    let most_tokens = request.truncate_prompt_tokens.map(usize::try_from);
    let truncates = match request.truncate {
        None => most_tokens.map(|_| true),
        Some(Truncate::End) => Some(true),
        Some(Truncate::None) => Some(false),
        Some(Truncate::Switch(is_on)) => Some(is_on),
    };
    let kind = match fields.get("input_type").and_then(|kind| kind.as_str()) {
        Some("query" | "search_query") => Some(TextKind::Query),
        Some("document" | "passage" | "search_document") => Some(TextKind::Document),
        // Cohere's other kinds, such as clustering, are no query and no document.
        _ => None,
    };
    let task = Embedding {
        texts: fields::bounded("input", texts)?,
        options: EmbedOptions::new()
            .with(truncates, EmbedOptions::truncate)
            .with(kind, EmbedOptions::kind)
            .with(request.dimensions, EmbedOptions::dimensions),
        most_tokens: most_tokens.and_then(Result::ok),
    };
    Ok((Request::Embed(task), request.encoding_format))
}

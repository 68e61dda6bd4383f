//! `/v1/completions`

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use llama_hip::{Event, GenerateOptions, Model, Output, Prompt, Token, TokenLogprobs};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::body::{Body, Fields};
use super::error::ApiError;
use super::generation::{self, Endpoint, spelling};
use super::state::Server;
use crate::flags::Builder;

pub async fn answer(State(server): State<Arc<Server>>, body: Body) -> Result<Response, ApiError> {
    generation::answer::<Completion>(server, body).await
}

#[derive(Deserialize)]
struct Request {
    prompt: OnePrompt,
    logprobs: Option<usize>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected one prompt, as a string or as an array of token ids"
)]
enum OnePrompt {
    Text(String),
    Tokens(Vec<Token>),
    TextInList([String; 1]),
    TokensInList([Vec<Token>; 1]),
}

struct Completion {
    model: Model,
    /// The characters of the tokens that have been described.
    offset: usize,
}

impl Endpoint for Completion {
    const ID_PREFIX: &str = "cmpl";
    const OBJECT: &str = "text_completion";
    const CHUNK_OBJECT: &str = Self::OBJECT;

    fn start(
        server: &Server,
        fields: &Fields,
        options: GenerateOptions,
    ) -> Result<(Self, llama_hip::Response), ApiError> {
        fields.refuse("best_of", json!(1))?;
        fields.refuse("echo", json!(false))?;
        fields.refuse("suffix", json!(""))?;
        let request: Request = fields.read()?;
        let prompt: Prompt<'_> = match request.prompt {
            OnePrompt::Text(text) | OnePrompt::TextInList([text]) => text.into(),
            OnePrompt::Tokens(tokens) | OnePrompt::TokensInList([tokens]) => tokens.into(),
        };
        let options = options.with(request.logprobs, GenerateOptions::logprobs);
        let completion = Self {
            model: server.model.clone(),
            offset: 0,
        };
        Ok((completion, server.engine()?.complete(prompt, &options)?))
    }

    fn whole(&mut self, output: &Output) -> Value {
        let logprobs = (!output.logprobs.is_empty()).then(|| self.describe(&output.logprobs));
        json!({"text": output.text, "logprobs": logprobs})
    }

    fn chunk(&mut self, event: Event) -> Option<Value> {
        match event {
            Event::Text(text) => Some(json!({"text": text, "logprobs": null})),
            Event::Logprobs(token) => {
                Some(json!({"text": "", "logprobs": self.describe(&[token])}))
            }
            _ => None,
        }
    }

    fn closing(&self) -> Value {
        json!({"text": "", "logprobs": null})
    }
}

impl Completion {
    fn describe(&mut self, logprobs: &[TokenLogprobs]) -> Value {
        let text = |token| spelling(&self.model, token).0;
        let tokens: Vec<_> = logprobs.iter().map(|entry| text(entry.token)).collect();
        let offsets = tokens.iter().map(|token| {
            let start = self.offset;
            self.offset += token.chars().count();
            start
        });
        let top = logprobs.iter().map(|entry| {
            let top = entry
                .top
                .iter()
                .map(|&(token, logprob)| (text(token), logprob.into()));
            top.collect::<Map<_, _>>()
        });
        json!({
            "text_offset": Vec::from_iter(offsets),
            "tokens": tokens,
            "token_logprobs": Vec::from_iter(logprobs.iter().map(|entry| entry.logprob)),
            "top_logprobs": Vec::from_iter(top),
        })
    }
}

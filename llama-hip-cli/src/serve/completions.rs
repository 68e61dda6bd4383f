//! `/v1/completions`

use llama_hip::{Event, GenerateOptions, Model, Output, Response, Token, TokenLogprobs};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::endpoint::{Endpoint, Lazy, spelling};
use super::error::ApiError;
use super::fields::Fields;
use super::state::Server;
use crate::flags::Builder;

#[derive(Deserialize)]
pub struct Completion {
    prompt: Prompts,
    logprobs: Option<usize>,
    top_logprobs: Option<usize>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string, an array of token ids, or an array of either"
)]
enum Prompts {
    One(Prompt),
    Many(Vec<Prompt>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Prompt {
    Text(String),
    Tokens(Vec<Token>),
}

#[derive(Serialize)]
struct Logprobs<Top> {
    text_offset: Vec<usize>,
    tokens: Vec<String>,
    token_logprobs: Vec<f64>,
    top_logprobs: Top,
}

impl Endpoint for Completion {
    const ID_PREFIX: &str = "cmpl";
    const OBJECT: &str = "text_completion";
    const CHUNK_OBJECT: &str = Self::OBJECT;

    fn read(fields: &Fields) -> Result<Self, ApiError> {
        fields.refuse("suffix", "")?;
        fields.refuse("tools", json!([]))?;
        fields.refuse("add_special_tokens", true)?;
        fields.read()
    }

    fn start(self, server: &Server, options: GenerateOptions) -> Result<Vec<Response>, ApiError> {
        let logprobs = self.logprobs.max(self.top_logprobs.filter(|&top| top > 0));
        let options = options.with(logprobs, GenerateOptions::logprobs);
        let engine = server.generator.engine()?;
        let start = |prompt| match prompt {
            Prompt::Text(text) => engine.complete(text, &options),
            Prompt::Tokens(tokens) => engine.complete(tokens, &options),
        };
        let prompts = match self.prompt {
            Prompts::One(prompt) => return Ok(vec![start(prompt)?]),
            Prompts::Many(prompts) => prompts,
        };
        let places = server.generator.places();
        if prompts.len() > places {
            return Err(ApiError::invalid(
                "prompt",
                format!("it has {} prompts", prompts.len()),
                format!("send up to {places} at once, or raise --queue"),
            ));
        }
        let replies = prompts.into_iter().enumerate().map(|(index, prompt)| {
            start(prompt).map_err(|error| ApiError::from(error).at(format!("prompt[{index}]")))
        });
        replies.collect()
    }

    fn whole(output: &Output) -> Value {
        json!({"text": output.text})
    }

    fn logprobs(model: &Model, logprobs: &[TokenLogprobs], mut offset: usize) -> impl Serialize {
        let text = move |token| spelling(model, token).0;
        let tokens = Vec::from_iter(logprobs.iter().map(|entry| text(entry.token)));
        let offsets = tokens.iter().map(|token| {
            let start = offset;
            offset += token.chars().count();
            start
        });
        let top = logprobs.iter().map(move |entry| {
            let mut top = Map::new();
            // Tokens can be spelt alike, and then the likeliest keeps the key.
            for &(token, logprob) in &entry.top {
                top.entry(text(token)).or_insert(logprob.into());
            }
            top
        });
        Logprobs {
            text_offset: offsets.collect(),
            tokens,
            token_logprobs: logprobs.iter().map(|entry| entry.logprob.into()).collect(),
            top_logprobs: Lazy(top),
        }
    }

    fn chunk(event: Event) -> Option<Value> {
        match event {
            Event::Text(text) => Some(json!({"text": text, "logprobs": null})),
            _ => None,
        }
    }

    fn blank() -> Value {
        json!({"text": "", "logprobs": null})
    }
}

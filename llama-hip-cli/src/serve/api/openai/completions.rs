//! `/v1/completions`

use llama_hip::{Event, Output, Token, TokenLogprobs};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::choices::Style;
use crate::serve::api::fields::Fields;
use crate::serve::api::logprobs::{Lazy, Spellings};
use crate::serve::error::ApiError;
use crate::serve::task::{self, Input};

#[derive(Deserialize)]
pub struct Completion {
    prompt: Prompts,
    #[serde(default)]
    suffix: String,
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

impl Style for Completion {
    const ID_PREFIX: &str = "cmpl";
    const OBJECT: &str = "text_completion";
    const CHUNK_OBJECT: &str = Self::OBJECT;

    fn read(fields: &Fields) -> Result<(Input, Option<usize>), ApiError> {
        fields.refuse("tools", json!([]))?;
        fields.refuse("add_special_tokens", true)?;
        let Self {
            prompt,
            suffix,
            logprobs,
            top_logprobs,
        } = fields.read()?;
        let input = match (prompt, suffix.is_empty()) {
            (Prompts::One(prompt), true) => Input::Prompt(prompt.into()),
            (Prompts::Many(prompts), true) => {
                Input::Prompts(prompts.into_iter().map(Into::into).collect())
            }
            (prompt, false) => Input::Prompt(task::Prompt::Gap {
                before: prompt.only_text()?,
                after: suffix,
            }),
        };
        Ok((input, logprobs.max(top_logprobs.filter(|&top| top > 0))))
    }

    fn whole(output: &Output) -> Value {
        json!({"text": output.text})
    }

    fn logprobs(
        spellings: &Spellings,
        logprobs: &[TokenLogprobs],
        mut offset: usize,
    ) -> impl Serialize {
        let text = move |token| spellings.text(token);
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

impl Prompts {
    fn only_text(self) -> Result<String, ApiError> {
        let only = match self {
            Self::One(prompt) => Some(prompt),
            Self::Many(mut prompts) => prompts.pop().filter(|_| prompts.is_empty()),
        };
        match only {
            Some(Prompt::Text(text)) => Ok(text),
            _ => Err(ApiError::invalid(
                "suffix",
                "it needs one prompt, of text",
                "send `prompt` as a string",
            )),
        }
    }
}

impl From<Prompt> for task::Prompt {
    fn from(prompt: Prompt) -> Self {
        match prompt {
            Prompt::Text(text) => Self::Text(text),
            Prompt::Tokens(tokens) => Self::Tokens(tokens),
        }
    }
}

//! `/v1/completions`

use llama_hip::Prompt;
use llama_hip::worker::Input;
use llama_hip::{Event, Output, TokenLogprobs};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::choices::Style;
use crate::api::fields::Fields;
use crate::api::logprobs::{Lazy, Spellings};
use crate::api::prompts::Prompts;
use crate::error::ApiError;

#[derive(Deserialize)]
pub struct Completion {
    prompt: Prompts,
    #[serde(default)]
    suffix: String,
    logprobs: Option<usize>,
    top_logprobs: Option<usize>,
}

#[derive(Serialize)]
struct Logprobs<Top> {
    text_offset: Vec<usize>,
    tokens: Vec<String>,
    token_logprobs: Vec<Option<f64>>,
    top_logprobs: Top,
}

impl Style for Completion {
    const ID_PREFIX: &str = "cmpl";
    const OBJECT: &str = "text_completion";
    const CHUNK_OBJECT: &str = Self::OBJECT;
    const TAKES_ECHO: bool = true;

    fn read(fields: &Fields) -> Result<(Input, Option<usize>), ApiError> {
        fields.refuse("tools", json!([]))?;
        fields.refuse("add_special_tokens", true)?;
        let Self {
            prompt,
            suffix,
            logprobs,
            top_logprobs,
        } = fields.read()?;
        // In this API such a list holds several prompts, so a number in it is a mistake.
        if prompt.is_mixed() {
            let fix = "send either, or send the mixture to /completion";
            return Err(ApiError::invalid(
                "prompt",
                "it mixes texts and token ids",
                fix,
            ));
        }
        let input = match suffix.is_empty() {
            true => prompt.into_input()?,
            false => Input::Prompt(Prompt::infill(
                prompt.into_text().ok_or_else(|| {
                    ApiError::invalid(
                        "suffix",
                        "it needs one prompt, of text",
                        "send `prompt` as a string",
                    )
                })?,
                suffix,
            )),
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
        opens_prompt: bool,
    ) -> impl Serialize {
        let text = move |token| spellings.text(token);
        let tokens = Vec::from_iter(logprobs.iter().map(|entry| text(entry.token)));
        let offsets = tokens.iter().map(|token| {
            let start = offset;
            offset += token.chars().count();
            start
        });
        let scored = (logprobs.iter().enumerate())
            .map(move |(index, entry)| Some(entry).filter(|_| index > 0 || !opens_prompt));
        let top = scored.clone().map(move |entry| {
            let mut top = Map::new();
            // Tokens can be spelt alike, and then the likeliest keeps the key.
            for &(token, logprob) in &entry?.top {
                top.entry(text(token)).or_insert(logprob.into());
            }
            Some(top)
        });
        Logprobs {
            text_offset: offsets.collect(),
            tokens,
            token_logprobs: scored.map(|entry| Some(entry?.logprob.into())).collect(),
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

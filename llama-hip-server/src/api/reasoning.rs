//! Whether the model is to think, and how hard. Each provider's clients spell that their own way.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::fields::Fields;
use super::sampling::Count;
use crate::error::ApiError;

/// Of each list, the first that a request has decides.
const SWITCHES: &[&str] = &[
    "chat_template_kwargs.enable_thinking",
    "enable_thinking",
    "reasoning.enabled",
    "thinking.type",
];
const LEVELS: &[&str] = &[
    "reasoning_effort",
    "reasoning.effort",
    "output_config.effort",
];
/// Anthropic's, vLLM's, llama-server's and OpenRouter's.
const BUDGETS: &[&str] = &[
    "thinking.budget_tokens",
    "thinking_token_budget",
    "thinking_budget_tokens",
    "reasoning.max_tokens",
];

#[derive(Default)]
pub struct Reasoning {
    pub is_on: Option<bool>,
    pub level: Option<String>,
}

#[derive(Deserialize)]
struct Variables {
    #[serde(default)]
    chat_template_kwargs: Map<String, Value>,
}

/// The template's, but for the switch, which the reply's parser must know of too.
pub fn variables(fields: &Fields) -> Result<Map<String, Value>, ApiError> {
    let mut variables = fields.read::<Variables>()?.chat_template_kwargs;
    variables.remove("enable_thinking");
    Ok(variables)
}

pub fn read(fields: &Fields) -> Result<Reasoning, ApiError> {
    let first =
        |names: &[&'static str]| (names.iter()).find_map(|&name| Some((name, fields.get(name)?)));
    let wrong = |name, fix| ApiError::invalid(name, "its value cannot be read", fix);
    let is_on = first(SWITCHES)
        .map(|(name, value)| switch(value).ok_or_else(|| wrong(name, "send true or false")))
        .transpose()?;
    let level = first(LEVELS)
        .map(|(name, value)| {
            (value.as_str()).ok_or_else(|| wrong(name, "send none, low, medium or high"))
        })
        .transpose()?
        .map(|level| level.trim().to_lowercase())
        .filter(|level| !level.is_empty());
    Ok(Reasoning {
        is_on: is_on.or(level.as_ref().map(|level| level != "none")),
        // Templates know no such level, and some reject what they do not know.
        level: level.filter(|level| level != "none"),
    })
}

/// The most tokens of reasoning.
pub fn budget(fields: &Fields) -> Result<Option<usize>, ApiError> {
    let Some((name, value)) = BUDGETS
        .iter()
        .find_map(|&name| Some((name, fields.get(name)?)))
    else {
        return Ok(None);
    };
    let wrong = |error: serde_json::Error| ApiError::invalid(name, error.to_string(), "correct it");
    Ok(Count::deserialize(value).map_err(wrong)?.0)
}

/// On or off, as people and clients write them.
pub fn switch(value: &Value) -> Option<bool> {
    match &*value.to_string().trim_matches('"').to_ascii_lowercase() {
        "true" | "1" | "on" | "yes" | "enabled" | "adaptive" | "between_tools" | "auto" => {
            Some(true)
        }
        "false" | "0" | "off" | "no" | "disabled" => Some(false),
        _ => None,
    }
}

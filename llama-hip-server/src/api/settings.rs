//! A request's sampling fields, in the names of OpenAI, llama-server and vLLM.
//!
//! A field of theirs that would change the answer is either honoured or refused.

use std::num::NonZeroUsize;

use llama_hip::worker::{Generation, GenerationSettings, Input, TokenOrMarkup};
use llama_hip::{Builder, GenerateOptions, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{Fields, is_empty};
use super::sampling::SamplingFields;
use super::{prompts, reasoning, response_format};
use crate::error::ApiError;

/// Each is off at 0 and below.
const LACKING_AMOUNTS: &[&str] = &[
    "adaptive_target",
    "dynatemp_range",
    "min_tokens",
    "mirostat",
    "mirostat_mode",
    "n_indent",
    "n_probs",
    "t_max_predict_ms",
    "top_a",
    "top_n_sigma",
    "xtc_probability",
];
/// Each is off at 1.
const LACKING_FACTORS: &[&str] = &["tfs_z", "typical_p"];
const LACKING_SWITCHES: &[&str] = &[
    "grammar_lazy",
    "include_stop_str_in_output",
    "post_sampling_probs",
    "return_token_ids",
    "return_tokens_as_token_ids",
    "use_beam_search",
];
/// Each is off when it is empty.
const LACKING_FEATURES: &[&str] = &[
    "allowed_token_ids",
    "bad_words",
    "logprob_token_ids",
    "lora",
    "prompt_logprobs",
    "repetition_detection",
    "structural_tag",
    "structured_outputs.structural_tag",
    "truncate_prompt_tokens",
];

/// Our sampling steps, in their order: llama-server's name and letter, and the value that turns each off.
const STEPS: [(&str, char, u8); 4] = [
    ("top_k", 'k', 0),
    ("top_p", 'p', 1),
    ("min_p", 'm', 0),
    ("temperature", 't', 1),
];

#[derive(Deserialize)]
struct Stops {
    #[serde(default)]
    stop_token_ids: Vec<Token>,
}

/// Those that every API has.
pub fn read(fields: &mut Fields) -> Result<GenerationSettings, ApiError> {
    fields.refuse("echo", false)?;
    refuse_lacking(fields)?;
    follow_samplers(fields)?;
    read_known(fields)
}

/// For an API whose own server skips the fields that it does not know.
pub fn read_known(fields: &mut Fields) -> Result<GenerationSettings, ApiError> {
    fields.merge("n_predict", "max_tokens", -1)?;
    fields.merge("repetition_penalty", "repeat_penalty", 1)?;
    fields.merge("repeat_last_n", "penalty_window", 64)?;
    let options = GenerateOptions::from(fields.read::<SamplingFields>()?).with(
        reasoning::budget(fields)?,
        GenerateOptions::reasoning_budget,
    );
    // Here, since JSON cannot carry a number that is out of range to the worker.
    options.validate()?;
    let mut stop_tokens = fields.read::<Stops>()?.stop_token_ids;
    stop_tokens.sort_unstable();
    stop_tokens.dedup();
    Ok(GenerationSettings {
        options,
        stop_tokens,
        logit_bias: biases(fields)?,
        extra_copies: 0,
        echoes: false,
    })
}

/// Those of OpenAI's and llama-server's paths. `input` also gives the alternatives of each log-probability.
pub fn generation(
    fields: &mut Fields,
    input: impl FnOnce(&Fields) -> Result<(Input, Option<usize>), ApiError>,
) -> Result<Generation, ApiError> {
    let (mut settings, extra_copies) = (read(fields)?, extra_copies(fields)?);
    let (form, (input, logprobs)) = (response_format::read(fields)?, input(fields)?);
    // For a chat, vLLM's clients send it so that calls and reasoning are parsed, as they are here anyway.
    let shows_control_tokens = !matches!(input, Input::Chat(_))
        && fields.get("skip_special_tokens") == Some(&Value::Bool(false));
    settings.constrain(form);
    settings.set_logprobs(logprobs);
    settings.extra_copies = extra_copies;
    settings.options = settings.options.skip_special_tokens(!shows_control_tokens);
    Ok(Generation { input, settings })
}

fn extra_copies(fields: &mut Fields) -> Result<usize, ApiError> {
    fields.merge("n_cmpl", "n", 1)?;
    let whole = |count: &Value| {
        count
            .as_f64()
            .filter(|count| count.fract() == 0.0)
            .and_then(|count| NonZeroUsize::new(count as usize))
    };
    let copies = fields.get("n").map_or(Some(NonZeroUsize::MIN), whole);
    let copies = copies
        .ok_or_else(|| ApiError::invalid("n", "it is not a whole number from 1", "correct it"))?
        .get();
    fields
        .refuse("best_of", 1)
        .or(fields.refuse("best_of", copies))?;
    Ok(copies - 1)
}

/// OpenAI's map from ids, or llama-server's pairs. There `false` bans, and a text stands for its tokens.
fn biases(fields: &Fields) -> Result<Vec<(TokenOrMarkup, Option<f32>)>, ApiError> {
    let pair = |piece: Option<TokenOrMarkup>, bias: &Value| match bias {
        Value::Bool(false) => Some((piece?, None)),
        bias => Some((
            piece?,
            Some(bias.as_f64().filter(|bias| bias.abs() <= 100.0)? as f32),
        )),
    };
    let key = |key: &str| match key.trim().parse::<i128>() {
        Ok(id) => id.try_into().ok().map(TokenOrMarkup::Token),
        Err(_) => Some(TokenOrMarkup::Markup(key.into())),
    };
    let biases: Option<Vec<_>> = match fields.get("logit_bias").filter(|biases| !is_empty(biases)) {
        None => Some(Vec::new()),
        Some(Value::Object(map)) => map
            .iter()
            .map(|(name, bias)| pair(key(name), bias))
            .collect(),
        Some(Value::Array(pairs)) => pairs
            .iter()
            .map(|it| pair(TokenOrMarkup::deserialize(&it[0]).ok(), &it[1]))
            .collect(),
        Some(_) => None,
    };
    let biases = biases.ok_or_else(|| {
        ApiError::invalid(
            "logit_bias",
            "it does not map token ids to numbers from -100 to 100",
            r#"send this model's token ids, as in {"1234": -100}; /tokenize gives them"#,
        )
    })?;
    prompts::check_texts("logit_bias", biases.iter().map(|(piece, _)| piece))?;
    Ok(biases)
}

/// llama-server's `samplers` lists the steps to take, by name or in a string of letters.
fn follow_samplers(fields: &mut Fields) -> Result<(), ApiError> {
    let Some(samplers) = fields.remove("samplers").filter(|list| !is_empty(list)) else {
        return Ok(());
    };
    let places = STEPS.map(|(name, letter, _)| match &samplers {
        Value::Array(names) => names.iter().position(|it| it == name),
        // Some clients write the command line's `top_k;top_p`.
        Value::String(names) if names.contains(['_', ';']) => names.find(name),
        letters => letters.as_str()?.find(letter),
    });
    let has_dry = match &samplers {
        Value::Array(names) => names.iter().any(|it| it == "dry"),
        Value::String(names) if names.contains(['_', ';']) => names.contains("dry"),
        letters => letters.as_str().is_some_and(|it| it.contains('d')),
    };
    if !has_dry {
        fields.set("dry_multiplier", 0);
    }
    if !places.iter().flatten().is_sorted() {
        return Err(ApiError::invalid(
            "samplers",
            "it changes the order of the steps",
            "send top_k, top_p, min_p and temperature in that order",
        ));
    }
    let is_greedy = fields.get("temperature").and_then(Value::as_f64) == Some(0.0);
    for ((field, _, off), place) in STEPS.into_iter().zip(places) {
        if place.is_none() && !is_greedy {
            fields.set(field, off);
        }
    }
    Ok(())
}

fn refuse_lacking(fields: &Fields) -> Result<(), ApiError> {
    for name in LACKING_AMOUNTS {
        let amount = fields.get(name).and_then(Value::as_f64);
        if amount.is_none_or(|amount| amount > 0.0) {
            fields.refuse(name, 0)?;
        }
    }
    for (names, neutral) in [
        (LACKING_FACTORS, json!(1)),
        (LACKING_SWITCHES, json!(false)),
        (LACKING_FEATURES, Value::Null),
    ] {
        for name in names {
            fields.refuse(name, neutral.clone())?;
        }
    }
    fields
        .refuse("min_keep", 1)
        .or(fields.refuse("min_keep", 0))
}

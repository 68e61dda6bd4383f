//! A request's sampling fields, in the names of OpenAI, llama-server and vLLM.
//!
//! A field of theirs that would change the answer is either honoured or refused.

use std::num::NonZeroUsize;

use llama_hip::Token;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{Fields, is_empty};
use crate::flags::SamplingFlags;
use crate::serve::error::ApiError;
use crate::serve::task::Settings;

/// Each is off at 0 and below.
const LACKING_AMOUNTS: &[&str] = &[
    "adaptive_target",
    "dry_multiplier",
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
    "echo",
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

#[derive(Deserialize)]
struct Stops {
    #[serde(default)]
    stop_token_ids: Vec<Token>,
}

/// Those that every API has.
pub fn read(fields: &mut Fields) -> Result<Settings, ApiError> {
    refuse_lacking(fields)?;
    fields.merge("n_predict", "max_tokens", -1)?;
    fields.merge("repetition_penalty", "repeat_penalty", 1)?;
    fields.merge("repeat_last_n", "penalty_window", 64)?;
    let sampling: SamplingFlags = fields.read()?;
    // Here, since JSON cannot carry a number that is out of range to the worker.
    sampling.over(Default::default()).validate()?;
    let mut stop_tokens = fields.read::<Stops>()?.stop_token_ids;
    stop_tokens.sort_unstable();
    stop_tokens.dedup();
    Ok(Settings {
        sampling,
        stop_tokens,
        biases: biases(fields)?,
        ..Settings::default()
    })
}

pub fn extra_copies(fields: &mut Fields) -> Result<usize, ApiError> {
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

/// OpenAI's map from ids, or llama-server's pairs, in which `false` bans a token.
fn biases(fields: &Fields) -> Result<Vec<(Token, Option<f32>)>, ApiError> {
    let pair = |token: Option<Token>, bias: &Value| match bias {
        Value::Bool(false) => Some((token?, None)),
        bias => Some((
            token?,
            Some(bias.as_f64().filter(|bias| bias.abs() <= 100.0)? as f32),
        )),
    };
    let biases = match fields.get("logit_bias").filter(|biases| !is_empty(biases)) {
        None => Some(Vec::new()),
        Some(Value::Object(map)) => map
            .iter()
            .map(|(token, bias)| pair(token.trim().parse().ok(), bias))
            .collect(),
        Some(Value::Array(pairs)) => pairs
            .iter()
            .map(|it| pair(Token::deserialize(&it[0]).ok(), &it[1]))
            .collect(),
        Some(_) => None,
    };
    biases.ok_or_else(|| {
        let fix =
            r#"send this model's token ids, as in {"1234": -100}; `llama-hip tokenize` gives them"#;
        ApiError::invalid(
            "logit_bias",
            "it does not map token ids to numbers from -100 to 100",
            fix,
        )
    })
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

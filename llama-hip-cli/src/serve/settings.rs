//! A request's sampling fields, in the names of OpenAI, llama-server and vLLM.
//!
//! A field of theirs that would change the answer is either honoured or refused.

use llama_hip::{GenerateOptions, Model, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::ApiError;
use super::fields::Fields;
use super::state::Server;
use crate::flags::SamplingFlags;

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
const LACKING_FACTORS: &[&str] = &["best_of", "n", "n_cmpl", "tfs_z", "typical_p"];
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
    "logit_bias",
    "logprob_token_ids",
    "lora",
    "prompt_logprobs",
    "repetition_detection",
    "structural_tag",
    "structured_outputs.structural_tag",
    "truncate_prompt_tokens",
];

/// The server's settings, with this request's laid over them.
pub fn read(fields: &mut Fields, server: &Server) -> Result<GenerateOptions, ApiError> {
    refuse_lacking(fields)?;
    check_stop_tokens(fields, &server.model)?;
    fields.merge("n_predict", "max_tokens", -1)?;
    fields.merge("repetition_penalty", "repeat_penalty", 1)?;
    fields.merge("repeat_last_n", "penalty_window", 64)?;
    let sampling: SamplingFlags = fields.read()?;
    let options = sampling.over(server.sampling.clone());
    options.validate()?;
    Ok(options)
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

/// vLLM's clients list the control tokens that end a turn, at which a reply ends here unasked.
fn check_stop_tokens(fields: &Fields, model: &Model) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct Request {
        #[serde(default)]
        stop_token_ids: Vec<Token>,
    }
    let mut tokens = fields.read::<Request>()?.stop_token_ids;
    tokens.sort_unstable();
    tokens.dedup();
    for token in tokens {
        let text = model.detokenize(&[token])?;
        if model.tokenize_markup(&text)? == model.tokenize(&text)? {
            return Err(ApiError::invalid(
                "stop_token_ids",
                format!("token {token} is the text {text:?}"),
                "send that text in `stop`",
            ));
        }
    }
    Ok(())
}

//! How to choose tokens, and when to stop. The server reads the same names from a request.

use llama_hip::GenerateOptions;
use serde::{Deserialize, Deserializer};

use super::{Builder, WrongCall};

#[derive(Debug, Default, clap::Args, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Sampling", allow_negative_numbers = true)]
pub struct SamplingFlags {
    /// End the answer after this many tokens [default: only the context limits it].
    #[arg(short = 'n', long, value_name = "N")]
    max_tokens: Option<usize>,

    /// End the answer just before this text; may be repeated.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one_or_more")]
    stop: Vec<String>,

    /// Make the answer repeatable.
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "seed")]
    seed: Option<u64>,

    /// 0 always takes the likeliest token [default: 0.8].
    #[arg(long, value_name = "N")]
    temperature: Option<f32>,

    /// Keep this many of the likeliest tokens; 0 keeps all [default: 40].
    #[arg(long, value_name = "N")]
    top_k: Option<usize>,

    /// Keep the fewest tokens whose probabilities sum to this [default: 0.95].
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,

    /// Keep the tokens that are at least this fraction as likely as the best [default: 0.05].
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,

    /// Scale down the logits of recent tokens by this factor [default: 1].
    #[arg(long, value_name = "N")]
    repeat_penalty: Option<f32>,

    /// Lower a recent token's logit by this much for each time it appeared [default: 0].
    #[arg(long, value_name = "N")]
    frequency_penalty: Option<f32>,

    /// Lower each recent token's logit by this much [default: 0].
    #[arg(long, value_name = "N")]
    presence_penalty: Option<f32>,

    /// How many tokens the penalties count as recent [default: 64].
    #[arg(long, value_name = "TOKENS")]
    penalty_window: Option<usize>,

    /// Never let the model end the answer itself.
    #[arg(long)]
    ignore_eos: bool,
}

impl SamplingFlags {
    pub fn options(&self) -> Result<GenerateOptions, WrongCall> {
        let options = self.over(GenerateOptions::new());
        options.validate().map_err(WrongCall)?;
        Ok(options)
    }

    /// `defaults`, with whatever is set here in their place.
    pub fn over(&self, defaults: GenerateOptions) -> GenerateOptions {
        defaults
            .with(self.max_tokens, GenerateOptions::max_tokens)
            .with(&self.stop, GenerateOptions::stop)
            .with(self.seed, GenerateOptions::seed)
            .with(self.temperature, GenerateOptions::temperature)
            .with(self.top_k, GenerateOptions::top_k)
            .with(self.top_p, GenerateOptions::top_p)
            .with(self.min_p, GenerateOptions::min_p)
            .with(self.repeat_penalty, GenerateOptions::repeat_penalty)
            .with(self.frequency_penalty, GenerateOptions::frequency_penalty)
            .with(self.presence_penalty, GenerateOptions::presence_penalty)
            .with(self.penalty_window, GenerateOptions::penalty_window)
            .with(self.ignore_eos.then_some(true), GenerateOptions::ignore_end)
    }
}

/// Reads a list of strings, which OpenAI's API lets a lone string stand for.
pub fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or an array of strings")]
    enum Strings {
        One(String),
        More(Vec<String>),
    }
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(text) => vec![text],
        Strings::More(texts) => texts,
    })
}

/// OpenAI's seeds are signed, and llama-server's clients write -1 for a random one.
fn seed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let seed = i128::deserialize(deserializer)?;
    Ok((seed != -1).then_some(seed as u64))
}

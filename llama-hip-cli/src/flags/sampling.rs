//! How to choose tokens, and when to stop.

use llama_hip::{Builder, Diagnostic, GenerateOptions};
use llama_hip_server::spelling::{Count, WIDEST_WINDOW};

use super::setting::{Settable, Setting};
use crate::usage_error::UsageError;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Sampling", allow_negative_numbers = true)]
pub struct SamplingFlags {
    /// End the answer after this many tokens [default: only the context limits it].
    #[arg(short = 'n', long, value_name = "N")]
    max_tokens: Option<Count>,

    /// End the answer just before this text; may be repeated.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,

    /// Make the answer repeatable.
    #[arg(long, value_name = "N")]
    seed: Option<i128>,

    /// 0 always takes the likeliest token [default: the model's, or 0.8].
    #[arg(long, value_name = "N")]
    temperature: Option<f32>,

    /// Keep this many of the likeliest tokens; 0 keeps all [default: the model's, or 40].
    #[arg(long, value_name = "N")]
    top_k: Option<Count>,

    /// Keep the fewest tokens whose probabilities sum to this [default: the model's, or 0.95].
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,

    /// Keep the tokens that are at least this fraction as likely as the best [default: the model's, or 0.05].
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,

    /// Scale down the logits of recent tokens by this factor [default: the model's, or 1].
    #[arg(long, value_name = "N")]
    repeat_penalty: Option<f32>,

    /// Lower a recent token's logit by this much for each time it appeared [default: 0].
    #[arg(long, value_name = "N")]
    frequency_penalty: Option<f32>,

    /// Lower each recent token's logit by this much [default: 0].
    #[arg(long, value_name = "N")]
    presence_penalty: Option<f32>,

    /// How many tokens the penalties count as recent; -1 counts all [default: the model's, or 64].
    #[arg(long, value_name = "TOKENS")]
    penalty_window: Option<Count>,

    /// Never let the model end the answer itself.
    #[arg(long, num_args = 0, default_missing_value = "true")]
    ignore_eos: Option<bool>,

    /// Check several drafted tokens in one pass, which changes only the speed [default: auto].
    #[arg(long, ignore_case = true)]
    speculate: Option<Speculate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Speculate {
    /// Where the text repeats itself, or the model's draft head or a --draft model is often right.
    #[value(alias = "on")]
    Auto,
    /// One token at a time.
    Off,
}

impl SamplingFlags {
    pub fn limits_tokens(&self) -> bool {
        self.max_tokens.is_some_and(|count| count.0.is_some())
    }

    pub fn speculates(&self) -> bool {
        self.speculate != Some(Speculate::Off)
    }

    pub fn options(&self) -> Result<GenerateOptions, UsageError> {
        type Options = GenerateOptions;
        let seed = self.seed.filter(|&seed| seed != -1).map(|seed| seed as u64);
        let window = (self.penalty_window).map(|count| count.0.unwrap_or(WIDEST_WINDOW));
        let options = Options::new()
            .with(
                self.max_tokens.and_then(|count| count.0),
                Options::max_tokens,
            )
            .with(
                self.stop.iter().filter(|stop| !stop.is_empty()),
                Options::stop,
            )
            .with(seed, Options::seed)
            .with(self.temperature, Options::temperature)
            .with(self.top_k.and_then(|count| count.0), Options::top_k)
            .with(self.top_p, Options::top_p)
            .with(self.min_p, Options::min_p)
            .with(self.repeat_penalty, Options::repeat_penalty)
            .with(self.frequency_penalty, Options::frequency_penalty)
            .with(self.presence_penalty, Options::presence_penalty)
            .with(window, Options::penalty_window)
            .with(self.ignore_eos, Options::ignore_end)
            .speculate(self.speculates());
        options.validate()?;
        Ok(options)
    }
}

impl Settable for SamplingFlags {
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool, Diagnostic> {
        match setting.name() {
            "max-tokens" => self.max_tokens = setting.parse()?,
            "seed" => self.seed = setting.parse()?,
            "temperature" => self.temperature = setting.parse()?,
            "top-k" => self.top_k = setting.parse()?,
            "top-p" => self.top_p = setting.parse()?,
            "min-p" => self.min_p = setting.parse()?,
            "repeat-penalty" => self.repeat_penalty = setting.parse()?,
            "frequency-penalty" => self.frequency_penalty = setting.parse()?,
            "presence-penalty" => self.presence_penalty = setting.parse()?,
            "penalty-window" => self.penalty_window = setting.parse()?,
            "stop" => self.stop = setting.texts()?,
            "ignore-eos" => self.ignore_eos = setting.switch()?.then_some(true),
            "speculate" => self.speculate = setting.choice()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

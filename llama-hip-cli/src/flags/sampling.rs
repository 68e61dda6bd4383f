//! How to choose tokens, and when to stop. The server reads the same names from a request.

use std::str::FromStr;

use llama_hip::GenerateOptions;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Builder, WrongCall};

const COUNT: &str = "expected a whole number from 0, or -1";
/// The most that the library takes.
const WIDEST_WINDOW: usize = 1 << 16;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Sampling", allow_negative_numbers = true)]
pub struct SamplingFlags {
    /// End the answer after this many tokens [default: only the context limits it].
    #[arg(short = 'n', long, value_name = "N")]
    max_tokens: Option<Count>,

    /// OpenAI's newer name, which wins.
    #[arg(skip)]
    max_completion_tokens: Option<Count>,

    /// End the answer just before this text; may be repeated.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[serde(deserialize_with = "one_or_more")]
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

    /// Check several guessed tokens in one pass, which changes only the speed [default: auto].
    #[arg(long, ignore_case = true)]
    #[serde(skip)]
    speculate: Option<Speculate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Speculate {
    /// Where the text repeats itself, or a --draft model guesses well.
    #[value(alias = "on")]
    Auto,
    /// One token at a time.
    Off,
}

impl SamplingFlags {
    pub fn options(&self) -> Result<GenerateOptions, WrongCall> {
        let options = self.over(GenerateOptions::new());
        options.validate()?;
        Ok(options)
    }

    pub fn limits_tokens(&self) -> bool {
        self.max_tokens.is_some_and(|count| count.0.is_some())
    }

    /// For one of several answers to the same prompt, which must not all be the same.
    pub fn for_copy(&self, copy: usize, defaults: &Self) -> Self {
        let seed = [self.seed, defaults.seed]
            .into_iter()
            .flatten()
            .find(|&seed| seed != -1);
        Self {
            seed: seed.map(|seed| (seed as u64).wrapping_add(copy as u64).into()),
            ..self.clone()
        }
    }

    /// `defaults`, with whatever is set here in their place.
    pub fn over(&self, defaults: GenerateOptions) -> GenerateOptions {
        let set = |count: Option<Count>| count?.0;
        let max_tokens = set(self.max_completion_tokens).or(set(self.max_tokens));
        let stops = self.stop.iter().filter(|stop| !stop.is_empty());
        // OpenAI's seeds are signed.
        let seed = self.seed.filter(|&seed| seed != -1).map(|seed| seed as u64);
        let window = (self.penalty_window).map(|count| count.0.unwrap_or(WIDEST_WINDOW));
        let speculates = self.speculate.map(|mode| mode == Speculate::Auto);
        defaults
            .with(max_tokens, GenerateOptions::max_tokens)
            .with(stops, GenerateOptions::stop)
            .with(seed, GenerateOptions::seed)
            .with(self.temperature, GenerateOptions::temperature)
            .with(set(self.top_k), GenerateOptions::top_k)
            .with(self.top_p, GenerateOptions::top_p)
            .with(self.min_p, GenerateOptions::min_p)
            .with(self.repeat_penalty, GenerateOptions::repeat_penalty)
            .with(self.frequency_penalty, GenerateOptions::frequency_penalty)
            .with(self.presence_penalty, GenerateOptions::presence_penalty)
            .with(window, GenerateOptions::penalty_window)
            .with(self.ignore_eos, GenerateOptions::ignore_end)
            .with(speculates, GenerateOptions::speculate)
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

/// A number, or the -1 by which llama.cpp's and vLLM's users leave one unset.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "i64")]
struct Count(Option<usize>);

impl From<Count> for i64 {
    fn from(count: Count) -> Self {
        count
            .0
            .map_or(-1, |count| count.try_into().unwrap_or(Self::MAX))
    }
}

/// Some clients write every number with a point.
impl TryFrom<f64> for Count {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.fract() != 0.0 || number < -1.0 {
            return Err(COUNT);
        }
        Ok(Self((number >= 0.0).then_some(number as usize)))
    }
}

impl FromStr for Count {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<f64>().map_err(|_| COUNT)?.try_into()
    }
}

//! The sampling fields that every API has. A new one is added here, and to `GenerateOptions`.

use llama_hip::{Builder, GenerateOptions};
use serde::{Deserialize, Deserializer};

/// The most that the library takes.
pub const WIDEST_WINDOW: usize = 1 << 16;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SamplingFields {
    max_tokens: Count,
    /// OpenAI's newer name, which wins.
    max_completion_tokens: Count,
    #[serde(deserialize_with = "one_or_more")]
    stop: Vec<String>,
    /// OpenAI's seeds are signed.
    seed: Option<i128>,
    temperature: Option<f32>,
    top_k: Count,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repeat_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    penalty_window: Option<Count>,
    dry_multiplier: Option<f32>,
    dry_base: Option<f32>,
    dry_allowed_length: Count,
    dry_penalty_last_n: Option<Count>,
    dry_sequence_breakers: Option<Breakers>,
    ignore_eos: Option<bool>,
}

impl From<SamplingFields> for GenerateOptions {
    fn from(fields: SamplingFields) -> Self {
        let seed = fields.seed.filter(|&seed| seed != -1);
        let window = (fields.penalty_window).map(|count| count.0.unwrap_or(WIDEST_WINDOW));
        // Clients send DRY's other fields, in their own server's ranges, also where it is off.
        let dry = |multiplier| {
            let window = (fields.dry_penalty_last_n).map(|count| count.0.unwrap_or(WIDEST_WINDOW));
            Self::new()
                .dry_multiplier(multiplier)
                .with(fields.dry_base.filter(|&base| base >= 1.0), Self::dry_base)
                .with(fields.dry_allowed_length.0, Self::dry_allowed_length)
                .with(
                    window.map(|tokens| tokens.min(WIDEST_WINDOW)),
                    Self::dry_window,
                )
                .with(
                    fields.dry_sequence_breakers.map(Breakers::texts),
                    Self::dry_breakers,
                )
        };
        (fields.dry_multiplier.filter(|&it| it > 0.0))
            .map_or_else(Self::new, dry)
            .with(
                fields.max_completion_tokens.0.or(fields.max_tokens.0),
                Self::max_tokens,
            )
            .with(
                fields.stop.iter().filter(|stop| !stop.is_empty()),
                Self::stop,
            )
            .with(seed.map(|seed| seed as u64), Self::seed)
            .with(fields.temperature, Self::temperature)
            .with(fields.top_k.0, Self::top_k)
            .with(fields.top_p, Self::top_p)
            .with(fields.min_p, Self::min_p)
            .with(fields.repeat_penalty, Self::repeat_penalty)
            .with(fields.frequency_penalty, Self::frequency_penalty)
            .with(fields.presence_penalty, Self::presence_penalty)
            .with(window, Self::penalty_window)
            .with(fields.ignore_eos, Self::ignore_end)
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected an array of strings")]
enum Breakers {
    List(Vec<String>),
    /// Some clients send the array's JSON in a string.
    Text(String),
}

impl Breakers {
    fn texts(self) -> Vec<String> {
        let mut texts = match self {
            Self::List(texts) => texts,
            Self::Text(text) => serde_json::from_str(&text).unwrap_or_else(|_| vec![text]),
        };
        texts.retain(|text| !text.is_empty());
        texts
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
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "f64")]
pub struct Count(pub Option<usize>);

/// Some clients write every number with a point.
impl TryFrom<f64> for Count {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.fract() != 0.0 || number < -1.0 {
            return Err("expected a whole number from 0, or -1");
        }
        Ok(Self((number >= 0.0).then_some(number as usize)))
    }
}

impl std::str::FromStr for Count {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

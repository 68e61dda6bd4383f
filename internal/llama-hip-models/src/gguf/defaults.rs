//! The settings that come with a model.

use serde::{Deserialize, Serialize};

use super::keys::{MAX_TOKENS, STOPS};
use super::metadata::Metadata;

/// What applies to a model wherever its user sets nothing else.
///
/// It comes from the GGUF's `general.sampling.*` keys, which an import fills from
/// `generation_config.json`, and for an `ollama:` name from the Modelfile. The settings of
/// generation are those of `GenerateOptions`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelDefaults {
    pub temperature: Option<f32>,
    pub top_k: Option<usize>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub repeat_penalty: Option<f32>,
    pub frequency_penalty: Option<f32>,
    pub presence_penalty: Option<f32>,
    /// `usize::MAX` stands for the whole text.
    pub penalty_window: Option<usize>,
    pub seed: Option<u64>,
    pub max_tokens: Option<usize>,
    /// For a generation that has no stop strings of its own.
    pub stops: Vec<String>,
    /// For a load that sets no `context_size`.
    pub context_size: Option<usize>,
    /// The system prompt of a chat that starts without one.
    pub system: Option<String>,
    /// The role and the text of each example message that goes before a chat.
    pub messages: Vec<(String, String)>,
}

impl ModelDefaults {
    /// The limits of a generation's own stop strings.
    #[doc(hidden)]
    pub fn allows_stops(stops: &[String]) -> bool {
        stops.len() <= 64 && stops.iter().all(|stop| (1..=1024).contains(&stop.len()))
    }

    pub(super) fn read(metadata: &Metadata) -> Self {
        let number = |key: &str| {
            let key = format!("general.sampling.{key}");
            (metadata.float(&key)).or_else(|| Some(metadata.integer(&key)? as f64))
        };
        let float = |key| number(key).map(|value| value as f32);
        let stops = metadata.c_strings(STOPS);
        let stops: Vec<_> = stops.map(|it| String::from_utf8_lossy(it).into()).collect();
        // llama.cpp writes "all" as a negative count.
        let count = |key, all| number(key).map(|it| if it < 0.0 { all } else { it as usize });
        Self {
            temperature: float("temp"),
            top_k: count("top_k", 0),
            top_p: float("top_p"),
            min_p: float("min_p"),
            repeat_penalty: float("penalty_repeat"),
            penalty_window: count("penalty_last_n", usize::MAX),
            max_tokens: (metadata.integer(MAX_TOKENS))
                .and_then(|count| count.try_into().ok())
                .filter(|&count| count > 0),
            stops: Some(stops)
                .filter(|stops| Self::allows_stops(stops))
                .unwrap_or_default(),
            ..Self::default()
        }
    }

    /// These, and `base` where they say nothing.
    pub(super) fn over(self, base: Self) -> Self {
        fn either<T>(own: Vec<T>, base: Vec<T>) -> Vec<T> {
            if own.is_empty() { base } else { own }
        }
        Self {
            temperature: self.temperature.or(base.temperature),
            top_k: self.top_k.or(base.top_k),
            top_p: self.top_p.or(base.top_p),
            min_p: self.min_p.or(base.min_p),
            repeat_penalty: self.repeat_penalty.or(base.repeat_penalty),
            frequency_penalty: self.frequency_penalty.or(base.frequency_penalty),
            presence_penalty: self.presence_penalty.or(base.presence_penalty),
            penalty_window: self.penalty_window.or(base.penalty_window),
            seed: self.seed.or(base.seed),
            max_tokens: self.max_tokens.or(base.max_tokens),
            stops: either(self.stops, base.stops),
            context_size: self.context_size.or(base.context_size),
            system: self.system.or(base.system),
            messages: either(self.messages, base.messages),
        }
    }
}

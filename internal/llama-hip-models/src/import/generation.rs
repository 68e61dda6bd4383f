//! `generation_config.json`, as the model's defaults.

use serde::Deserialize;
use serde_json::Value;

use super::folder::{Folder, read_json};
use super::metadata::Metadata;
use super::neutral::{self, Neutral};
use crate::SourceError;
use crate::gguf::{ModelDefaults, keys};

const FILE: &str = "generation_config.json";

/// Other ways of decoding, and rules that our sampler lacks.
const DECODING: &Neutral = &[
    ("begin_suppress_tokens", &[]),
    ("constraints", &[]),
    ("dola_layers", &[]),
    ("encoder_no_repeat_ngram_size", &["0"]),
    ("encoder_repetition_penalty", &["1"]),
    ("exponential_decay_length_penalty", &[]),
    ("force_words_ids", &[]),
    ("forced_bos_token_id", &[]),
    ("forced_eos_token_id", &[]),
    ("guidance_scale", &["1"]),
    ("min_length", &["0", "1"]),
    ("min_new_tokens", &["0"]),
    ("no_repeat_ngram_size", &["0"]),
    ("num_beams", &["1"]),
    ("penalty_alpha", &["0"]),
    ("sequence_bias", &[]),
    ("token_healing", &["false"]),
    ("watermarking_config", &[]),
];
/// These count only under `do_sample`.
const SAMPLING: &Neutral = &[
    ("epsilon_cutoff", &["0"]),
    ("eta_cutoff", &["0"]),
    ("top_h", &[]),
    ("typical_p", &["1"]),
];

#[derive(Deserialize)]
struct Saved {
    do_sample: Option<bool>,
    temperature: Option<f32>,
    /// Counts are also saved as `50.0`.
    top_k: Option<f64>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    max_new_tokens: Option<f64>,
    stop_strings: Option<Stops>,
    suppress_tokens: Option<Vec<i32>>,
    bad_words_ids: Option<Vec<Vec<i32>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stops {
    One(String),
    Several(Vec<String>),
}

/// The settings, and the file that they are in.
pub(super) struct Generation(Value, &'static str);

impl Generation {
    /// Older models keep these in `config.json`.
    pub fn read(folder: Folder<'_>) -> Result<Self, SourceError> {
        Ok(match folder.optional_json(FILE)? {
            Some(settings) => Self(settings, FILE),
            None => Self(folder.json("config.json")?, "config.json"),
        })
    }

    /// An id, a list of ids, or null.
    pub fn end_tokens(&self) -> &Value {
        &self.0["eos_token_id"]
    }

    pub fn describe(&self, folder: Folder<'_>, metadata: &mut Metadata) -> Result<(), SourceError> {
        let Self(settings, file) = self;
        let refuse = |key| Err(neutral::refusal(file, key, &settings[key]));
        // From the file again, so that an error names its line.
        let mut saved: Saved = read_json(&folder.path(file))?;
        neutral::require(file, settings, DECODING)?;
        match saved.do_sample {
            Some(true) => {
                neutral::require(file, settings, SAMPLING)?;
                // What the file leaves out has transformers' default, and not llama.cpp's.
                saved.temperature.get_or_insert(1.0);
                saved.top_k.get_or_insert(50.0);
                saved.top_p.get_or_insert(1.0);
                saved.min_p.get_or_insert(0.0);
            }
            Some(false) => saved.temperature = Some(0.0),
            None => {}
        }
        let penalty = saved.repetition_penalty.filter(|&factor| factor != 1.0);
        for (key, name, value, range) in [
            ("temp", "temperature", saved.temperature, 0.0..=100.0),
            ("top_p", "top_p", saved.top_p, 0.0..=1.0),
            ("min_p", "min_p", saved.min_p, 0.0..=1.0),
            (
                "penalty_repeat",
                "repetition_penalty",
                penalty,
                0.01..=100.0,
            ),
        ] {
            match value {
                Some(value) if !range.contains(&value) => return refuse(name),
                Some(value) => metadata.set(&format!("general.sampling.{key}"), value),
                None => {}
            }
        }
        if let Some(count) = saved.top_k {
            metadata.set("general.sampling.top_k", count as i32);
        }
        if penalty.is_some() {
            // transformers penalises every token so far.
            metadata.set("general.sampling.penalty_last_n", -1i32);
        }
        if let Some(count) = saved.max_new_tokens {
            metadata.set(keys::MAX_TOKENS, count as u32);
        }

        let stops = match saved.stop_strings {
            Some(Stops::One(stop)) => vec![stop],
            Some(Stops::Several(stops)) => stops,
            None => Vec::new(),
        };
        if !ModelDefaults::allows_stops(&stops) {
            return refuse("stop_strings");
        } else if !stops.is_empty() {
            metadata.set_list(keys::STOPS, stops.iter().map(String::as_str));
        }

        let mut banned = saved.suppress_tokens.unwrap_or_default();
        let ends = self.end_tokens();
        let ends = ends
            .as_array()
            .map_or(std::slice::from_ref(ends), Vec::as_slice);
        for word in saved.bad_words_ids.unwrap_or_default() {
            match word[..] {
                // transformers never bans an end token this way.
                [token] if ends.contains(&token.into()) => {}
                [token] => banned.push(token),
                _ => return refuse("bad_words_ids"),
            }
        }
        if !banned.is_empty() {
            metadata.set_list("tokenizer.ggml.suppress_tokens", banned.into_iter());
        }
        Ok(())
    }
}

//! Texts to send to a server, and the figures that come of its answers.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::server::Server;

const WORDS: [&str; 16] = [
    "the", "river", "carried", "a", "small", "boat", "past", "old", "farms", "and", "under",
    "bridges", "while", "people", "watched", "quietly",
];

/// One number from a run. Some are held against another from the same run, which has a name.
pub struct Figure {
    pub test: String,
    pub value: f64,
    pub against: Option<(&'static str, f64)>,
}

pub fn figure(test: impl Into<String>, value: f64, against: Option<(&'static str, f64)>) -> Figure {
    Figure {
        test: test.into(),
        value,
        against,
    }
}

/// Numbers below `bound` that seldom repeat a run.
fn scattered(seed: usize, bound: usize) -> impl Iterator<Item = usize> {
    let next = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    let states = std::iter::successors(Some(seed as u64), next).skip(2);
    states.map(move |state| (state >> 33) as usize % bound)
}

pub fn words(seed: usize, count: usize) -> String {
    Vec::from_iter(
        scattered(seed, WORDS.len())
            .take(count)
            .map(|index| WORDS[index]),
    )
    .join(" ")
}

pub fn count(answer: &Value, pointer: &str) -> Result<f64> {
    (answer["usage"].pointer(pointer).and_then(Value::as_f64))
        .with_context(|| format!("the usage lacks {pointer}: {}", answer["usage"]))
}

/// How many of our words make `tokens`.
pub fn words_in(server: &Server, tokens: usize) -> Result<usize> {
    const SAMPLE: usize = 100;
    let request = json!({"prompt": words(usize::MAX, SAMPLE), "max_tokens": 1, "temperature": 0});
    let sample = count(
        &server.post("/v1/completions", &request)?.0,
        "/prompt_tokens",
    )?;
    Ok(tokens * SAMPLE / sample as usize)
}

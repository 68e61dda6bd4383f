//! How fast a server reads and writes. The first of each case's requests is its warm-up.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::figure::{Figure, count, figure, words, words_in};
use crate::server::Server;

const CHAT: &str = "/v1/chat/completions";
const GENERATED: usize = 192;
const SHORT_WORDS: usize = 5;
const SWITCHES: usize = 10;

fn ask(server: &Server, seed: usize, length: usize, tokens: usize) -> Result<(Value, f64)> {
    server.post(CHAT, &request(seed, length, tokens))
}

/// The text is new for each `seed`.
fn request(seed: usize, length: usize, tokens: usize) -> Value {
    let messages = [json!({"role": "user", "content": format!("{seed} {}", words(seed, length))})];
    json!({"messages": messages, "max_tokens": tokens, "ignore_eos": true, "seed": seed})
}

fn repeat(
    test: &str,
    repetitions: usize,
    measure: impl Fn(usize) -> Result<f64>,
) -> Result<Vec<Figure>> {
    measure(0)?;
    (1..=repetitions)
        .map(|seed| Ok(figure(test, measure(seed)?, None)))
        .collect()
}

pub fn prompt(server: &Server, tokens: usize, repetitions: usize) -> Result<Vec<Figure>> {
    let length = words_in(server, tokens)?;
    repeat("prompt t/s", repetitions, |seed| {
        let (answer, seconds) = ask(server, seed, length, 1)?;
        Ok(count(&answer, "/prompt_tokens")? / seconds)
    })
}

pub fn generate(
    server: &Server,
    name: &str,
    streams: &[usize],
    repetitions: usize,
    temperature: f32,
) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for &streams in streams {
        figures.extend(repeat(
            &format!("{name} x{streams} t/s"),
            repetitions,
            |round| {
                let started = Instant::now();
                let client = |stream| {
                    let mut request = request(round * streams + stream, SHORT_WORDS, GENERATED);
                    request["temperature"] = temperature.into();
                    count(&server.post(CHAT, &request)?.0, "/completion_tokens")
                };
                let tokens = std::thread::scope(|scope| {
                    let clients = Vec::from_iter(
                        (0..streams).map(|stream| scope.spawn(move || client(stream))),
                    );
                    let ended = clients
                        .into_iter()
                        .map(|it| it.join().ok().context("a client panicked")?);
                    ended.sum::<Result<f64>>()
                })?;
                Ok(tokens / started.elapsed().as_secs_f64())
            },
        )?);
    }
    Ok(figures)
}

pub fn depth(server: &Server, tokens: usize, repetitions: usize) -> Result<Vec<Figure>> {
    let length = words_in(server, tokens)?;
    ask(server, 0, length, 1)?;
    repeat("depth t/s", repetitions, |_| {
        let (first, all) = (
            ask(server, 0, length, 1)?.1,
            ask(server, 0, length, 1 + GENERATED)?.1,
        );
        Ok(GENERATED as f64 / (all - first))
    })
}

/// The worst time to the first token, against the worst when no long chat came before.
pub fn switch(server: &Server, tokens: usize, slots: usize) -> Result<Vec<Figure>> {
    let length = words_in(server, tokens)?;
    let worst = |first_seed: usize, long_chats: usize| {
        (0..SWITCHES).try_fold(0.0, |worst: f64, round| {
            let seed = first_seed + round * (slots + 1);
            (1..=long_chats).try_for_each(|chat| ask(server, seed + chat, length, 1).map(drop))?;
            anyhow::Ok(worst.max(1e3 * ask(server, seed, SHORT_WORDS, 1)?.1))
        })
    };
    worst(1000, 0)?;
    let idle = worst(2000, 0)?;
    Ok(vec![figure(
        "switch ms",
        worst(3000, slots)?,
        Some(("an idle server", idle)),
    )])
}

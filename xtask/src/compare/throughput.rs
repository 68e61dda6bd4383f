//! How fast a server reads and writes. The first of each case's requests is its warm-up.

use std::ops::Range;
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
        for round in 0..=repetitions {
            let started = Instant::now();
            let answers =
                answer_at_once(server, round * streams..(round + 1) * streams, temperature)?;
            let seconds = started.elapsed().as_secs_f64();
            let tokens = answers.iter().map(|it| count(it, "/completion_tokens"));
            let tokens = tokens.sum::<Result<f64>>()?;
            let accepted: f64 = answers.iter().filter_map(accepted_tokens).sum();
            let test = |unit| format!("{name} x{streams} {unit}");
            if round > 0 {
                figures.push(figure(test("t/s"), tokens / seconds, None));
                let each_pass = figure(test("tokens a pass"), tokens / (tokens - accepted), None);
                figures.extend((accepted > 0.0).then_some(each_pass));
            }
        }
    }
    Ok(figures)
}

fn answer_at_once(server: &Server, seeds: Range<usize>, temperature: f32) -> Result<Vec<Value>> {
    let client = |seed| {
        let mut request = request(seed, SHORT_WORDS, GENERATED);
        request["temperature"] = temperature.into();
        Ok(server.post(CHAT, &request)?.0)
    };
    std::thread::scope(|scope| {
        let clients = Vec::from_iter(seeds.map(|seed| scope.spawn(move || client(seed))));
        let answers = clients.into_iter().map(|it| it.join().ok());
        answers.map(|it| it.context("a client panicked")?).collect()
    })
}

/// Ours is in the usage, and llama-server's in its timings.
fn accepted_tokens(answer: &Value) -> Option<f64> {
    (answer["usage"]["accepted_tokens"].as_f64()).or(answer["timings"]["draft_n_accepted"].as_f64())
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

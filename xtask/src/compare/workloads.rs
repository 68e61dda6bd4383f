//! What agents ask of a server. Each runs once on a new one, so that none has seen its text before.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::args::{Args, Case};
use super::figure::{Figure, count, figure, words, words_in};
use super::throughput;
use crate::server::Server;

pub const SLOTS: usize = 4;
const CONVERSATIONS: usize = 2 * SLOTS;
/// What each turn adds to a conversation.
const TURN_WORDS: usize = 20;
const TEXTS: usize = 1000;
const CLIENTS: usize = 16;

impl Case {
    pub fn run(self, server: &Server, args: &Args) -> Result<Vec<Figure>> {
        let (tokens, repetitions) = (args.conversation_tokens, args.repetitions);
        match self {
            Self::Prompt => throughput::prompt(server, tokens, repetitions),
            Self::Generate => {
                throughput::generate(server, "generate", &args.streams, repetitions, 0.8)
            }
            Self::Draft => throughput::generate(server, "draft", &args.streams, repetitions, 0.0),
            Self::Depth => throughput::depth(server, tokens, repetitions),
            Self::Switch => throughput::switch(server, tokens, SLOTS),
            Self::Turns => turns(server, tokens),
            Self::Revise => revise(server, tokens),
            Self::Edit => {
                let task =
                    "Rename the variable `total` to `amount`, and give the whole file again.";
                let prompt = format!("```python\n{}```\n{task}", include_str!("edited-file.txt"));
                generate(
                    server,
                    ["edit t/s", "edit drafted", "edit accepted"],
                    &prompt,
                    0.0,
                )
            }
            Self::Prose => {
                let prompt = "Write a long story about a lighthouse keeper who finds a map.";
                generate(
                    server,
                    ["prose t/s", "prose drafted", "prose accepted"],
                    prompt,
                    0.8,
                )
            }
            Self::Embed => embed(server),
        }
    }
}

/// The time to a second request's first token against the first's, and how much of it was cached.
fn resumed(
    tests: [&'static str; 2],
    cold: f64,
    (answer, seconds): (Value, f64),
) -> Result<[Figure; 2]> {
    let cached = count(&answer, "/prompt_tokens_details/cached_tokens")?;
    Ok([
        figure(tests[0], 1e3 * seconds, Some(("the cold time", 1e3 * cold))),
        figure(
            tests[1],
            cached,
            Some(("the prompt", count(&answer, "/prompt_tokens")?)),
        ),
    ])
}

fn turns(server: &Server, tokens: usize) -> Result<Vec<Figure>> {
    let length = words_in(server, tokens)?;
    let ask = |conversation: usize, turn: usize| {
        let prompt = words(conversation, length + turn * TURN_WORDS);
        server.post(
            "/v1/completions",
            &json!({"prompt": prompt, "max_tokens": 1, "temperature": 0}),
        )
    };
    let cold = (0..CONVERSATIONS).map(|conversation| Ok(ask(conversation, 0)?.1));
    let cold: Vec<_> = cold.collect::<Result<_>>()?;
    let mut figures = Vec::new();
    for turn in 1..=2 {
        for (conversation, &cold) in cold.iter().enumerate() {
            figures.extend(resumed(
                ["turns ms", "turns cached"],
                cold,
                ask(conversation, turn)?,
            )?);
        }
    }
    Ok(figures)
}

fn revise(server: &Server, tokens: usize) -> Result<Vec<Figure>> {
    let history = words_in(server, tokens)? * 20 / 21;
    let ask = |last: usize| {
        let messages = [
            ("user", 0, history / 2),
            ("assistant", 1, history / 2),
            ("user", last, history / 20),
        ];
        let messages = messages
            .map(|(role, seed, count)| json!({"role": role, "content": words(seed, count)}));
        server.post(
            "/v1/chat/completions",
            &json!({"messages": messages, "max_tokens": 1, "temperature": 0}),
        )
    };
    let cold = ask(2)?.1;
    Ok(resumed(["revise ms", "revise cached"], cold, ask(3)?)?.into())
}

/// A first request leaves the prompt in the cache, so the second times generation alone.
fn generate(
    server: &Server,
    tests: [&'static str; 3],
    prompt: &str,
    temperature: f64,
) -> Result<Vec<Figure>> {
    let ask = |tokens: usize| {
        let messages = [json!({"role": "user", "content": prompt})];
        let request = json!({"messages": messages, "max_tokens": tokens, "temperature": temperature, "seed": 1});
        server.post("/v1/chat/completions", &request)
    };
    ask(1)?;
    let (answer, seconds) = ask(256)?;
    let generated = count(&answer, "/completion_tokens")?;
    let drafts = [
        (tests[1], "/drafted_tokens"),
        (tests[2], "/accepted_tokens"),
    ];
    let drafts = drafts.into_iter().filter_map(|(test, field)| {
        let tokens = count(&answer, field).ok().filter(|&tokens| tokens > 0.0)?;
        Some(figure(test, tokens, Some(("the answer", generated))))
    });
    let speed = figure(tests[0], generated / seconds, None);
    Ok([speed].into_iter().chain(drafts).collect())
}

fn embed(server: &Server) -> Result<Vec<Figure>> {
    let texts: Vec<_> = (0..TEXTS).map(|seed| words(seed, 6 + seed % 12)).collect();
    let ask = |texts: &[String]| Ok(server.post("/v1/embeddings", &json!({"input": texts}))?.1);
    ask(&texts[..CLIENTS])?;
    let together: f64 = ask(&texts)?;
    let seconds = std::thread::scope(|scope| {
        let client = |own: &[String]| own.chunks(1).map(ask).sum::<Result<f64>>();
        let start = |own| scope.spawn(move || client(own));
        let clients: Vec<_> = texts.chunks(TEXTS.div_ceil(CLIENTS)).map(start).collect();
        clients.into_iter().try_fold(0.0, |longest: f64, client| {
            anyhow::Ok(longest.max(client.join().ok().context("a client panicked")??))
        })
    })?;
    Ok(vec![
        figure("embed texts/s", TEXTS as f64 / together, None),
        figure("embed singly texts/s", TEXTS as f64 / seconds, None),
    ])
}

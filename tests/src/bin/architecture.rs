//! Checks that one model gives the logits of a fresh evaluation, whichever cache they come from.
//! `cargo xtask architectures` runs it for each model, in a process that may die.
//!
//! `architecture MODEL SAVED` also loads SAVED, and prints what was checked.
//! A MODEL with a draft head has a copy beside it, `*.damaged.gguf`, whose head lacks a tensor.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use llama_hip::{
    Device, Engine, EngineOptions, GenerateOptions, KvCache, Model, ModelOptions, Output, Token,
};
use tests::Rng;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;
/// Says whether the model made use of what it checks.
type Check = fn(&mut Sweep<'_>) -> Result<bool>;

/// In single precision, another split into batches moves a log-probability by less than this.
const TOLERANCE: f32 = 2e-3;
/// The first size of a context that grows.
const FIRST_SIZE: usize = 4096;
/// These do not generate token by token.
const DIFFUSION: [&str; 4] = ["dream", "llada", "llada-moe", "rnd1"];

fn main() -> ExitCode {
    let paths = Vec::from_iter(env::args_os().skip(1));
    let [model, saved] = &paths[..] else {
        eprintln!("usage: architecture MODEL SAVED");
        return ExitCode::FAILURE;
    };
    match check(model.as_ref(), saved.as_ref()) {
        Ok(outcome) => {
            println!("{outcome}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            println!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn check(model: &Path, saved: &Path) -> Result<String> {
    let options = ModelOptions::new().device(Device::Cpu).threads(1);
    options.clone().load(saved)?;
    let options = options.kv_cache(KvCache::F32).flash_attention(false);
    let damaged = model.with_extension("damaged.gguf");
    let model = options.clone().load(model)?;
    if DIFFUSION.contains(&model.info().architecture()) {
        return match model.session() {
            Err(error) if error.message().contains("diffusion") => Ok("refused: diffusion".into()),
            _ => Err("a diffusion model was not refused as such".into()),
        };
    }
    let mut sweep = Sweep {
        model: &model,
        rng: Rng::new(1),
    };
    sweep.depends_on_context()?;
    let checks: [(_, Check); 5] = [
        ("cached prefix", |sweep| sweep.cached_prefix()),
        ("prompt cache", |sweep| sweep.prompt_cache()),
        ("beside others", |sweep| sweep.beside_others()),
        ("drafts", |sweep| sweep.drafts()),
        ("growth", |sweep| sweep.growth()),
    ];
    let mut outcomes = Vec::new();
    for (name, check) in checks {
        let was_used = check(&mut sweep).map_err(|error| format!("{name}: {error}"))?;
        outcomes.push(format!("{}{name}", if was_used { "" } else { "no " }));
    }
    if model.info().has_draft_head() {
        let outcome = sweep.damaged_head(options, &damaged);
        outcome.map_err(|error| format!("damaged head: {error}"))?;
        let was_used = sweep.head().map_err(|error| format!("head: {error}"))?;
        outcomes.push(if was_used { "head" } else { "no head" }.into());
    }
    Ok(outcomes.join(", "))
}

struct Sweep<'a> {
    model: &'a Model,
    rng: Rng,
}

impl Sweep<'_> {
    fn text(&mut self, count: usize) -> Vec<Token> {
        // Every model has these, and none of them is special.
        (0..count)
            .map(|_| 16 + self.rng.below(100) as Token)
            .collect()
    }

    fn engine(&self, slots: usize) -> Result<Engine> {
        Ok(Engine::new(
            self.model,
            &EngineOptions::new().parallel(slots),
        )?)
    }

    /// A mix-up of contexts would not show in a model that ignores them.
    fn depends_on_context(&mut self) -> Result<()> {
        let end = self.text(4);
        let mut after_noise = || -> Result<_> {
            let prompt = [self.text(60), end.clone()].concat();
            Ok(log_softmax(self.model.session()?.logits(&prompt)?))
        };
        let (one, other) = (after_noise()?, after_noise()?);
        let effect = largest(one.iter().zip(&other).map(|(a, b)| a - b));
        if effect > 10.0 * TOLERANCE {
            return Ok(());
        }
        Err(format!("untested: its context moves a log-probability by only {effect}").into())
    }

    fn cached_prefix(&mut self) -> Result<bool> {
        let (engine, start) = (self.engine(1)?, self.text(100));
        let first = self.ask(&engine, &start, answer(3))?;
        let longer = [start.clone(), first.tokens, self.text(20)].concat();
        let second = self.ask(&engine, &longer, answer(3))?;
        // Past a sliding window, and back to where a recurrent state cannot go.
        let branch = [&start[..60], &self.text(9)].concat();
        self.ask(&engine, &branch, answer(3))?;
        Ok(second.usage.cached_tokens >= start.len())
    }

    fn prompt_cache(&mut self) -> Result<bool> {
        let (engine, mut prompts) = (self.engine(1)?, [self.text(150), self.text(140)]);
        let mut cached = 0;
        for turn in 0..4 {
            let prompt = &mut prompts[turn % 2];
            let output = self.ask(&engine, prompt, answer(2))?;
            cached = output.usage.cached_tokens;
            prompt.extend([output.tokens, self.text(5)].concat());
        }
        Ok(cached >= 140)
    }

    fn beside_others(&mut self) -> Result<bool> {
        let (engine, shared) = (self.engine(3)?, self.text(70));
        // The second round takes over used slots, and copies the prefix from one to another.
        for kept in [0, shared.len()] {
            let prompts = [
                [&shared[..], &self.text(30)].concat(),
                [&shared[..kept], &self.text(45)].concat(),
                [&shared[..kept], &self.text(7)].concat(),
            ];
            for response in prompts.map(|prompt| engine.complete(prompt, &answer(8))) {
                self.compare(&response?.blocking().finish()?)?;
            }
        }
        Ok(true)
    }

    /// An answer that quotes its prompt for a while has some drafts accepted, and some rejected.
    fn drafts(&mut self) -> Result<bool> {
        let (engine, prompt) = (self.engine(1)?, self.text(80));
        // Of odd and even lengths, so that not every quote ends where a short draft does.
        let other = self.text(2);
        let quotes = [
            &prompt[10..24],
            &other,
            &prompt[30..43],
            &other,
            &prompt[50..62],
        ]
        .concat();
        let options = answer(quotes.len() + 2).replay(quotes);
        let usage = self.ask(&engine, &prompt, options)?.usage;
        Ok((1..usage.drafted_tokens).contains(&usage.accepted_tokens))
    }

    /// The head is random, so nearly all of its drafts are taken back.
    fn head(&mut self) -> Result<bool> {
        let (engine, prompt) = (self.engine(1)?, self.text(300));
        let usage = self.ask(&engine, &prompt, answer(8))?.usage;
        Ok(usage.drafts.head.drafted > 0)
    }

    /// It is left out, and the logits are the sound model's.
    fn damaged_head(&mut self, options: ModelOptions, path: &Path) -> Result<()> {
        let engine = Engine::new(&options.load(path)?, &EngineOptions::new())?;
        let prompt = self.text(20);
        match self
            .ask(&engine, &prompt, answer(8))?
            .usage
            .drafts
            .head
            .drafted
        {
            0 => Ok(()),
            _ => Err("it drafted".into()),
        }
    }

    fn growth(&mut self) -> Result<bool> {
        if self.model.context_size() <= FIRST_SIZE {
            return Ok(false);
        }
        let (mut session, text) = (self.model.session()?, self.text(FIRST_SIZE + 6));
        session.logits(&text[..FIRST_SIZE - 6])?;
        let output = session.complete(&text, &answer(2))?.finish()?;
        self.compare(&output)?;
        Ok(output.usage.cached_tokens > 0)
    }

    fn ask(&self, engine: &Engine, prompt: &[Token], options: GenerateOptions) -> Result<Output> {
        let output = engine.complete(prompt, &options)?.blocking().finish()?;
        self.compare(&output)?;
        Ok(output)
    }

    /// With a context that has seen nothing else.
    fn compare(&self, output: &Output) -> Result<()> {
        let (mut fresh, mut sequence) = (self.model.session()?, output.prompt_tokens.clone());
        if output.logprobs.is_empty() {
            return Err("the answer is empty".into());
        }
        for step in &output.logprobs {
            let expected = log_softmax(fresh.logits(&sequence)?);
            let found = step.top.iter().copied().chain([(step.token, step.logprob)]);
            let worst = largest(found.map(|(token, logprob)| logprob - expected[token as usize]));
            if worst.is_nan() || worst >= TOLERANCE {
                let (place, cached) = (sequence.len(), output.usage.cached_tokens);
                return Err(format!("off by {worst} after {place} tokens, {cached} cached").into());
            }
            sequence.push(step.token);
        }
        Ok(())
    }
}

fn answer(tokens: usize) -> GenerateOptions {
    let options = GenerateOptions::new().temperature(0.0).ignore_end(true);
    options.max_tokens(tokens).logprobs(5)
}

fn log_softmax(logits: &[f32]) -> Vec<f32> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let total = top + logits.iter().map(|it| (it - top).exp()).sum::<f32>().ln();
    logits.iter().map(|logit| logit - total).collect()
}

/// NaN if any is.
fn largest(differences: impl Iterator<Item = f32>) -> f32 {
    (differences.map(f32::abs).max_by(f32::total_cmp)).unwrap_or(0.0)
}

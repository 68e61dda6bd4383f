//! llama-bench's tests, and real generation. docs/performance.md describes each.

mod arguments;
mod cases;
mod cycles;
mod http;
mod recording;
mod report;
mod result;

use result::Result;

use std::time::Instant;

use llama_hip::{Engine, EngineOptions, Model, Token};

use crate::arguments::Arguments;
use crate::recording::Recording;
use crate::report::{Measurement, Sample};

/// What each of many streams has read before it generates, as with llama-batched-bench's `-npp`.
const STREAM_DEPTH: usize = 128;

fn main() -> std::process::ExitCode {
    let (status, error) = match Arguments::parse(std::env::args().skip(1)) {
        Ok(arguments) => match run(&arguments) {
            Ok(()) => return 0.into(),
            Err(error) => (1, error.to_string()),
        },
        Err(error) => (2, format!("{error}\n\n{}", arguments::USAGE)),
    };
    eprintln!("error: {error}");
    status.into()
}

fn run(arguments: &Arguments) -> Result<()> {
    if arguments.cycles > 0 {
        return cycles::run(arguments);
    }
    let depth = if arguments.streams.is_empty() {
        0
    } else {
        STREAM_DEPTH
    };
    let longest_generation = arguments
        .generations
        .iter()
        .map(|tokens| depth + tokens)
        .max();
    let context = longest_generation
        .max(arguments.prompts.iter().copied().max())
        .max(arguments.replays.iter().map(Recording::length).max())
        .unwrap_or(0);
    let model = arguments
        .options
        .clone()
        .context_size(context.max(arguments.logits).max(2))
        .load(&arguments.model)?;
    if let Some(reason) = model.placement().cpu_reason() {
        eprintln!("running on the CPU: {reason}");
    }

    let bench = Bench { model, arguments };
    if arguments.logits > 0 {
        return bench.print_logits(arguments.logits);
    }
    let mut measurements = Vec::new();
    for &tokens in &arguments.prompts {
        measurements.push(bench.prompt(tokens)?);
    }
    for &tokens in &arguments.generations {
        if arguments.unsampled {
            measurements.push(bench.decode(tokens)?);
        }
        for case in &arguments.cases {
            measurements.push(bench.generate(case, tokens)?);
        }
        for &streams in &arguments.streams {
            measurements.push(bench.streams(streams, tokens)?);
            if let Some(server) = &arguments.server {
                measurements.push(bench.http(server, streams, tokens)?);
            }
        }
    }
    for recording in &arguments.replays {
        for speculates in [true, false] {
            measurements.push(bench.replay(recording, speculates)?);
        }
    }
    report::print(&bench.model, &measurements, arguments.json);
    Ok(())
}

struct Bench<'a> {
    model: Model,
    arguments: &'a Arguments,
}

impl Bench<'_> {
    /// Runs `sample` once to warm up, and then for each repetition.
    fn repeat(&self, mut sample: impl FnMut() -> Result<Sample>) -> Result<Vec<Sample>> {
        sample()?;
        (0..self.arguments.repetitions).map(|_| sample()).collect()
    }

    fn scattered_tokens(&self, count: usize, stream: usize) -> Vec<Token> {
        let vocabulary = self.model.info().vocabulary_size();
        (0..count)
            .map(|index| ((index * 7919 + stream * 31 + 300) % vocabulary) as Token)
            .collect()
    }

    fn print_logits(&self, count: usize) -> Result<()> {
        let mut session = self.model.session()?;
        println!("{:?}", session.logits(self.scattered_tokens(count, 0))?);
        Ok(())
    }

    fn prompt(&self, count: usize) -> Result<Measurement> {
        let (mut session, tokens) = (self.model.session()?, self.scattered_tokens(count, 0));
        let samples = self.repeat(|| {
            session.clear();
            timed(|| Ok(session.logits(&tokens).map(|_| count)?))
        })?;
        Ok(Measurement {
            test: format!("pp{count}"),
            prompt: count,
            generated: 0,
            samples,
        })
    }

    /// One token at a time, with no sampling: the kernels' limit.
    fn decode(&self, count: usize) -> Result<Measurement> {
        let (mut session, tokens) = (self.model.session()?, self.scattered_tokens(count, 0));
        let samples = self.repeat(|| {
            session.clear();
            timed(|| {
                Ok((1..=count)
                    .try_for_each(|length| session.logits(&tokens[..length]).map(drop))
                    .map(|()| count)?)
            })
        })?;
        Ok(Measurement {
            test: format!("tg{count}"),
            prompt: 0,
            generated: count,
            samples,
        })
    }

    /// From a prompt of one token, so that the context is as deep as in `decode`.
    fn generate(&self, case: &str, count: usize) -> Result<Measurement> {
        let (mut session, options) = (
            self.model.session()?,
            cases::options(case)?.ignore_end(true).max_tokens(count),
        );
        let mut seed = 0;
        let samples = self.repeat(|| {
            session.clear();
            seed += 1;
            timed(|| {
                Ok(session
                    .complete(self.scattered_tokens(1, 0), &options.clone().seed(seed))?
                    .finish()?
                    .tokens
                    .len())
            })
        })?;
        Ok(Measurement {
            test: case.to_owned(),
            prompt: 0,
            generated: count,
            samples,
        })
    }

    /// The warm-up leaves the prompt in the cache, so the samples time generation alone.
    fn replay(&self, recording: &Recording, speculates: bool) -> Result<Measurement> {
        let mut session = self.model.session()?;
        let options = cases::options("default")?
            .speculate(speculates)
            .max_tokens(recording.tokens.len())
            .replay(recording.tokens.clone());
        let samples = self.repeat(|| {
            timed(|| {
                let reply = session.complete(&recording.prompt_tokens, &options)?;
                Ok(reply.finish()?.tokens.len())
            })
        })?;
        let suffix = if speculates { "" } else { " off" };
        Ok(Measurement {
            test: format!("replay {}{suffix}", recording.name),
            prompt: 0,
            generated: recording.tokens.len(),
            samples,
        })
    }

    fn streams(&self, streams: usize, count: usize) -> Result<Measurement> {
        let engine = Engine::new(&self.model, &EngineOptions::new().parallel(streams))?;
        let options = cases::options("default")?
            .ignore_end(true)
            .max_tokens(count);
        self.concurrently("streams", streams, count, |prompt| {
            Ok(engine
                .complete(prompt, &options)?
                .blocking()
                .finish()?
                .tokens
                .len())
        })
    }

    fn http(&self, server: &str, streams: usize, count: usize) -> Result<Measurement> {
        self.concurrently("http", streams, count, |prompt| {
            http::complete(server, prompt, count)
        })
    }

    /// The warm-up leaves each prompt in the cache, so the samples time generation alone.
    fn concurrently(
        &self,
        name: &str,
        streams: usize,
        count: usize,
        request: impl Fn(&[Token]) -> Result<usize> + Sync,
    ) -> Result<Measurement> {
        let prompts: Vec<_> = (0..streams)
            .map(|stream| self.scattered_tokens(STREAM_DEPTH + 1, stream))
            .collect();
        let samples = self.repeat(|| {
            timed(|| {
                std::thread::scope(|scope| {
                    let clients: Vec<_> = prompts
                        .iter()
                        .map(|prompt| scope.spawn(|| request(prompt)))
                        .collect();
                    clients
                        .into_iter()
                        .map(|client| client.join().map_err(|_| "a client panicked")?)
                        .sum()
                })
            })
        })?;
        Ok(Measurement {
            test: format!("{name}{streams}"),
            prompt: 0,
            generated: count,
            samples,
        })
    }
}

/// `work` gives the number of tokens that it got through.
fn timed(work: impl FnOnce() -> Result<usize>) -> Result<Sample> {
    let started = Instant::now();
    Ok(Sample {
        tokens: work()?,
        time: started.elapsed(),
    })
}

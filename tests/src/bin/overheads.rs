//! What a worker costs beside an engine in the process, and ten choices beside one: `overheads MODEL [ROUNDS]`.

use std::time::Instant;

use llama_hip::{Engine, EngineOptions, GenerateOptions, Model, ModelOptions, Result};

const TOKENS: usize = 128;
const STREAMS: [usize; 2] = [1, 16];
const CHOICES: [&str; 10] = [
    "red",
    "green",
    "dark blue",
    "yellow",
    "black",
    "white",
    "light grey",
    "brown",
    "pink",
    "orange",
];

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

/// For each number of streams.
fn generate(model: &str, in_worker: bool) -> Result<Vec<f64>> {
    let options = EngineOptions::new().parallel(STREAMS[1]).worker(in_worker);
    let engine = Engine::load(model, &ModelOptions::new().context_size(512), &options)?;
    let time = |streams, tokens| {
        let options = GenerateOptions::new()
            .max_tokens(tokens)
            .ignore_end(true)
            .speculate(false);
        seconds(|| {
            let start = |stream| engine.complete(format!("{stream}:"), &options);
            let responses: Vec<_> = (0..streams).map(start).collect::<Result<_>>()?;
            (responses.into_iter()).try_for_each(|response| response.blocking().finish().map(drop))
        })
    };
    let warm_and_time = |streams| time(streams, 8).and_then(|_| time(streams, TOKENS));
    STREAMS.into_iter().map(warm_and_time).collect()
}

fn choose(model: &Model, choices: &[&str]) -> Result<f64> {
    let (mut chat, text) = (
        model.chat()?,
        model.tokenize(&"Which colour is it? ".repeat(1000))?,
    );
    chat.push(model.detokenize(&text[..1000])?.into());
    seconds(|| chat.score_choices(choices.iter().copied()).map(drop))
}

fn report(name: &str, mut ratios: Vec<f64>) {
    ratios.sort_by(f64::total_cmp);
    println!(
        "{name}: {:.3}, the median of {ratios:.3?}",
        ratios[ratios.len() / 2]
    );
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    llama_hip::run_if_worker();
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().ok_or("usage: overheads MODEL [ROUNDS]")?;
    let rounds = arguments
        .next()
        .map_or(Ok(3), |it| it.parse::<usize>())?
        .max(1);

    let mut ratios = STREAMS.map(|_| Vec::new());
    for round in 0..rounds {
        // The sides take turns to go first.
        let mut times = [
            generate(&name, round % 2 == 1)?,
            generate(&name, round % 2 == 0)?,
        ];
        times.rotate_left(round % 2);
        for (index, ratios) in ratios.iter_mut().enumerate() {
            ratios.push(times[0][index] / times[1][index]);
        }
    }
    for (streams, ratios) in STREAMS.into_iter().zip(ratios) {
        report(&format!("speed in a worker, {streams} streams"), ratios);
    }

    let model = Model::load(&name)?;
    choose(&model, &CHOICES[..1])?;
    let ratio = |_| Ok(choose(&model, &CHOICES)? / choose(&model, &CHOICES[..1])?);
    report(
        "time of ten choices",
        (0..rounds).map(ratio).collect::<Result<_>>()?,
    );
    Ok(())
}

//! What the API tests share.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;

use llama_hip::{
    Chat, ChatOptions, Device, Engine, Error, FetchProgress, FetchStage, GenerateOptions, KvCache,
    Model, ModelOptions, Output, Token,
};
use tests::{Rng, Synthetic, WeightType};

/// One thread, since tests run side by side.
pub fn on_cpu() -> ModelOptions {
    ModelOptions::new().device(Device::Cpu).threads(1)
}

/// Reads the weights, since Windows cannot delete a file that is mapped.
pub fn load_with(model: &Synthetic, options: ModelOptions) -> Model {
    options.mmap(false).load(model.file()).unwrap()
}

pub fn load(model: &Synthetic) -> Model {
    load_with(model, on_cpu())
}

/// In single precision throughout, so that the size of a batch hardly changes the logits.
pub fn exactly(options: ModelOptions) -> ModelOptions {
    options.kv_cache(KvCache::F32).flash_attention(false)
}

pub fn load_exact(model: Synthetic, options: ModelOptions) -> Model {
    load_with(&model.width(64).weights(WeightType::F32), exactly(options))
}

/// A model of each kind whose memory cannot be rewound at will.
pub fn forgetful() -> [Synthetic; 3] {
    [
        Synthetic::hybrid(),
        Synthetic::recurrent(),
        Synthetic::sliding_window(),
    ]
}

pub fn complete(engine: &Engine, prompt: &[Token], options: &GenerateOptions) -> Output {
    let response = engine.complete(prompt, options).unwrap();
    response.blocking().finish().unwrap()
}

/// Checks the log-probabilities of an exact model's output against a context that has seen nothing else.
#[track_caller]
pub fn assert_as_fresh(model: &Model, output: &Output) {
    let mut fresh = model.session().unwrap();
    let mut sequence = output.prompt_tokens.clone();
    assert!(!output.logprobs.is_empty());
    for step in &output.logprobs {
        let logits = fresh.logits(&sequence).unwrap();
        let total = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
        for &(token, logprob) in step.top.iter().chain([&(step.token, step.logprob)]) {
            let difference = logprob - (logits[token as usize] - total);
            assert!(difference.abs() < 2e-3, "{difference} in {model:?}");
        }
        sequence.push(step.token);
    }
}

pub fn random_letters(rng: &mut Rng, count: usize) -> Vec<Token> {
    (0..count).map(|_| 97 + rng.below(26) as Token).collect()
}

pub fn tiny() -> Model {
    load(&Synthetic::llama())
}

pub fn load_file(path: impl AsRef<OsStr>) -> Model {
    on_cpu().load(path).unwrap()
}

pub fn greedy(max_tokens: usize) -> GenerateOptions {
    GenerateOptions::new()
        .temperature(0.0)
        .max_tokens(max_tokens)
}

pub fn greedy_chat(model: &Model, max_tokens: usize) -> Chat {
    model
        .chat_with(ChatOptions::new().generate(greedy(max_tokens)))
        .unwrap()
}

/// Lower-case letters, which are single tokens in the synthetic vocabularies.
pub fn letters(count: usize) -> Vec<Token> {
    (0..count)
        .map(|index| 97 + (index * 7 % 26) as Token)
        .collect()
}

/// The message of an error, which must end with a fix.
#[track_caller]
pub fn message<T>(result: Result<T, Error>) -> String {
    let message = result.err().expect("the call should fail").to_string();
    assert!(message.contains("\nfix: "), "no fix in: {message}");
    message
}

/// Runs the calling test's `body` in a process of its own, which must exit normally.
pub fn in_child(body: impl FnOnce()) {
    const INSIDE: &str = "LLAMA_HIP_TEST_CHILD";
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &test, "--include-ignored"])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&child.stdout);
    assert!(
        child.status.success() && stdout.contains("1 passed"),
        "{}\n{stdout}\n{}",
        child.status,
        String::from_utf8_lossy(&child.stderr)
    );
}

pub fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f32::max)
}

/// The seed of the random tests, which `LLAMA_HIP_TEST_SEED` changes.
pub fn seed() -> u64 {
    std::env::var("LLAMA_HIP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// A callback for `on_stage` that gives `report` the fraction of the weights that is loaded.
pub fn on_weights(report: impl Fn(f64) + Send + Sync) -> impl Fn(FetchProgress<'_>) + Send + Sync {
    move |progress| {
        if progress.stage == FetchStage::Load {
            report(progress.done as f64 / progress.total as f64);
        }
    }
}

/// What `work` gives, and what is logged meanwhile. That is the whole process's log, so use [`in_child`].
pub fn logged<T>(work: impl FnOnce() -> T) -> (T, String) {
    static LOG: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt()
            .with_writer(log.reopen().unwrap())
            .init();
        log
    });
    let read = || std::fs::read_to_string(LOG.path()).unwrap();
    let (before, outcome) = (read().len(), work());
    (outcome, read().split_off(before))
}

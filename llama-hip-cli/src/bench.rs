//! `llama-hip bench`.

use std::fmt;

use anyhow::Result;
use indicatif::BinaryBytes;
use llama_hip::{Backend, Gpu, Model, Placement, Throughput};
use serde::Serialize;

use crate::flags::ModelFlags;
use crate::output;

/// Time a model on each back end, and show its plan with the reasons.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The length of the prompt [default: 4096, or as many as fit].
    #[arg(short, long, value_name = "TOKENS")]
    prompt_tokens: Option<usize>,

    /// The tokens to generate.
    #[arg(short = 'n', long, value_name = "TOKENS", default_value_t = 128)]
    max_tokens: usize,

    /// How often to time each. The median counts.
    #[arg(short, long, value_name = "N", default_value_t = 3)]
    repetitions: usize,

    /// Print a JSON array, with the default back end first.
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Serialize)]
struct Run {
    backend: String,
    placement: Placement,
    reasons: Vec<String>,
    prompt_tokens: usize,
    generated_tokens: usize,
    tokens_per_second: Throughput,
}

pub fn run(args: Args) -> Result<()> {
    let mut runs = vec![args.time(args.model.load()?)?];
    for backend in other_backends(&runs[0].placement).filter(|_| args.model.leaves_backend_open()) {
        runs.push(args.time(args.model.load_through(backend)?)?);
    }
    match args.json {
        true => output::json(&runs),
        false => output::write(Vec::from_iter(runs.iter().map(Run::to_string)).join("\n")),
    }
}

impl Args {
    /// It takes the model, so that the next finds its memory free.
    fn time(&self, model: Model) -> Result<Run> {
        let placement = model.placement().clone();
        let prompt_tokens = self
            .prompt_tokens
            .unwrap_or((model.context_size() - 1).min(4096));
        let passed_over = placement
            .fallbacks()
            .chain(placement.cpu_reason())
            .map(|it| it.cause().to_owned());
        Ok(Run {
            tokens_per_second: model.throughput(
                prompt_tokens,
                self.max_tokens,
                self.repetitions,
            )?,
            backend: placement.backend().into(),
            reasons: passed_over
                .chain(placement.reasons().iter().cloned())
                .collect(),
            generated_tokens: self.max_tokens,
            prompt_tokens,
            placement,
        })
    }
}

/// Those that could also drive the model's first GPU.
fn other_backends(placement: &Placement) -> impl Iterator<Item = Backend> + use<> {
    let routes = placement.gpus().iter().take(1).flat_map(Gpu::backends);
    let usable =
        routes.filter(|it| it.problem().is_none() && it.backend() != placement.gpus()[0].backend());
    let named = |gpu: Gpu| match &*gpu.backend().to_ascii_lowercase() {
        "rocm" | "hip" => Some(Backend::Hip),
        "vulkan" => Some(Backend::Vulkan),
        _ => None,
    };
    Vec::from_iter(usable.filter_map(named)).into_iter()
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (placement, speed) = (&self.placement, self.tokens_per_second);
        writeln!(f, "{}: {placement}", self.backend)?;
        writeln!(
            f,
            "  prompt        {:.1} tokens/s, for {}",
            speed.prompt, self.prompt_tokens
        )?;
        writeln!(
            f,
            "  generation    {:.1} tokens/s, for {}",
            speed.generation, self.generated_tokens
        )?;
        writeln!(f, "  context       {} tokens", placement.context_size())?;
        writeln!(f, "  batch         {} tokens", placement.batch_size())?;
        if placement.expert_cache_bytes() > 0 {
            writeln!(
                f,
                "  expert cache  {}",
                BinaryBytes(placement.expert_cache_bytes())
            )?;
        }
        (self.reasons.iter()).try_for_each(|reason| writeln!(f, "  - {reason}"))
    }
}

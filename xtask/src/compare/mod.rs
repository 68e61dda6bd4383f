//! Runs `bench` in turn with the pinned tree's own benchmarks. docs/performance.md has the method.

pub mod blas;
mod programs;
mod results;
mod runs;
mod summary;

use std::path::PathBuf;

use anyhow::Result;

use self::programs::Programs;
use self::results::Results;

const CASES: [&str; 5] = ["default", "top-p", "penalties", "json-string", "json-keys"];

/// Measure llama-hip beside llama-bench and llama-batched-bench, and print the ratios.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A GGUF file; `llama-hip pull` gives the path of a named model.
    model: PathBuf,
    /// How often each program takes its turn.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// How often each test is repeated within a turn.
    #[arg(long, default_value_t = 3)]
    repetitions: usize,
    /// The cases of real generation.
    #[arg(long, value_delimiter = ',', value_parser = CASES, default_values = CASES)]
    cases: Vec<String>,
    /// The numbers of concurrent streams; 0 for none.
    #[arg(long, value_delimiter = ',', default_value = "16,32")]
    streams: Vec<usize>,
    /// Also run the same cases on llama-cpp-2, on the CPU (needs libclang).
    #[arg(long)]
    peer: bool,
    /// Build nothing: take bench, llama-hip, llama-bench, llama-batched-bench and peer from this folder.
    #[arg(long)]
    programs: Option<PathBuf>,
    /// Print JSON in place of a table.
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Result<()> {
    args.streams.retain(|&streams| streams > 0);
    let programs = match &args.programs {
        Some(folder) => Programs::in_folder(folder),
        None => Programs::build(&args)?,
    };
    let mut results = Results::default();
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        runs::round(round, &programs, &args, &mut results)?;
    }
    println!(
        "{}",
        if args.json {
            format!("{:#}", results.to_json())
        } else {
            results.to_table()
        }
    );
    Ok(())
}

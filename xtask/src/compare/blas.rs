//! Runs `bench` on two folders of libraries that differ only in their BLAS.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::summary::{Summary, rates};
use crate::util;

const ROUNDS: usize = 2;
/// The largest difference between the two sides' logits, as a fraction of the largest logit.
const TOLERANCE: f64 = 0.05;

/// Measure the built-in BLAS beside the vendor's: speed and logits, with and without flash attention.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// GGUF files.
    #[arg(required = true)]
    models: Vec<PathBuf>,
    /// A release build of `bench`.
    #[arg(long)]
    bench: PathBuf,
    /// The libraries of a build with the vendor's BLAS; `llama-hip doctor` names the folder.
    #[arg(long)]
    stock: PathBuf,
    /// The libraries of a build with the built-in BLAS.
    #[arg(long)]
    builtin: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    println!(
        "| Model | Flash attention | Test | Built-in | Stock | Ratio |\n|---|---|---|---:|---:|---:|"
    );
    let mut worst: f64 = 0.0;
    for model in &args.models {
        for flash_attention in ["on", "off"] {
            let both = |options: &[&str]| -> Result<[Value; 2]> {
                let bench = |libraries: &Path| -> Result<Value> {
                    let mut bench = Command::new(&args.bench);
                    bench
                        .env("LLAMA_HIP_LIB_DIR", libraries)
                        .arg("-m")
                        .arg(model);
                    bench.args(["-fa", flash_attention]).args(options);
                    Ok(serde_json::from_str(&util::output(&mut bench)?)?)
                };
                Ok([bench(&args.builtin)?, bench(&args.stock)?])
            };
            let name = model.file_stem().unwrap_or_default().display();
            let row = format!("| {name} | {flash_attention} |");

            let rounds: Vec<_> = (0..ROUNDS)
                .map(|_| both(&["-o", "json", "-r", "5"]))
                .collect::<Result<_>>()?;
            ensure!(
                rounds.iter().flatten().all(|run| run[0]["gpu_info"] != ""),
                "one side found no GPU\nfix: run `llama-hip doctor` with LLAMA_HIP_LIB_DIR set to each folder"
            );
            for (index, test) in ["pp512", "tg128"].into_iter().enumerate() {
                let [builtin, stock] = [0, 1].map(|side| {
                    let samples = rounds.iter().flat_map(|round| rates(&round[side][index]));
                    Summary::of(&Vec::from_iter(samples))
                });
                let (builtin, stock) = builtin.zip(stock).context("bench gave no samples")?;
                println!(
                    "{row} {test} | {builtin} | {stock} | {:.3} |",
                    builtin.median / stock.median
                );
            }

            let [builtin, stock] =
                both(&["--logits", "512"])?.map(serde_json::from_value::<Vec<f64>>);
            let difference = largest_difference(&builtin?, &stock?);
            println!("{row} logits | | | differ by {:.2}% |", difference * 100.0);
            worst = worst.max(difference);
        }
    }
    ensure!(
        worst <= TOLERANCE,
        "the logits differ by more than {}%",
        TOLERANCE * 100.0
    );
    Ok(())
}

fn largest_difference(found: &[f64], expected: &[f64]) -> f64 {
    let differences = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
    differences.fold(0.0, f64::max) / expected.iter().map(|logit| logit.abs()).fold(0.0, f64::max)
}

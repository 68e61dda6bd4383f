//! Runs `bench` on two folders of libraries that differ only in their BLAS.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::summary::{Summary, rates};
use crate::util;

const ROUNDS: usize = 2;
const FLASH_ATTENTION: [&str; 2] = ["on", "off"];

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
    let mut verdicts = Vec::new();
    for model in &args.models {
        let name = model.file_stem().unwrap_or_default().display();
        for flash_attention in FLASH_ATTENTION {
            let rounds: Vec<_> = (0..ROUNDS)
                .map(|_| args.bench_both(model, flash_attention, &["-o", "json", "-r", "5"]))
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
                let ratio = builtin.median / stock.median;
                println!(
                    "| {name} | {flash_attention} | {test} | {builtin} | {stock} | {ratio:.3} |"
                );
            }
        }
        verdicts.push((name, args.compare_logits(model)?));
    }

    println!(
        "\n| Model | Logits differ, with flash attention | Without | Stock from itself | Tolerance |\n|---|---:|---:|---:|---:|"
    );
    for (
        name,
        Logits {
            with,
            without,
            noise,
        },
    ) in &verdicts
    {
        let shares = [*with, *without, *noise, tolerance(*noise)]
            .map(|share| format!("{:.2}%", share * 100.0));
        println!("| {name} | {} |", shares.join(" | "));
    }
    let agree = |logits: &Logits| logits.with.max(logits.without) <= tolerance(logits.noise);
    ensure!(
        verdicts.iter().all(|(_, logits)| agree(logits)),
        "the logits differ by more than the tolerance"
    );
    Ok(())
}

/// Largest differences, as fractions of the largest logit.
struct Logits {
    with: f64,
    without: f64,
    /// Between the stock side's own two ways of computing attention.
    noise: f64,
}

/// A quantised model rounds its activations to 8 bits in each layer, which magnifies any change of
/// rounding, so no fixed tolerance suits every model.
fn tolerance(noise: f64) -> f64 {
    (1.5 * noise).max(0.02)
}

impl Args {
    /// What `bench` prints with the built-in BLAS, and with the stock one.
    fn bench_both(
        &self,
        model: &Path,
        flash_attention: &str,
        options: &[&str],
    ) -> Result<[Value; 2]> {
        let bench = |libraries: &Path| -> Result<Value> {
            let mut bench = Command::new(&self.bench);
            bench
                .env("LLAMA_HIP_LIB_DIR", libraries)
                .arg("-m")
                .arg(model);
            bench.args(["-fa", flash_attention]).args(options);
            Ok(serde_json::from_str(&util::output(&mut bench)?)?)
        };
        Ok([bench(&self.builtin)?, bench(&self.stock)?])
    }

    fn compare_logits(&self, model: &Path) -> Result<Logits> {
        let [with, without] =
            FLASH_ATTENTION.map(|setting| self.bench_both(model, setting, &["--logits", "512"]));
        let ([builtin_with, stock_with], [builtin_without, stock_without]) = (with?, without?);
        Ok(Logits {
            with: largest_difference(&builtin_with, &stock_with)?,
            without: largest_difference(&builtin_without, &stock_without)?,
            noise: largest_difference(&stock_without, &stock_with)?,
        })
    }
}

fn largest_difference(found: &Value, expected: &Value) -> Result<f64> {
    let [found, expected] =
        [found, expected].map(|logits| serde_json::from_value::<Vec<f64>>(logits.clone()));
    let (found, expected) = (found?, expected?);
    let differences = found.iter().zip(&expected).map(|(a, b)| (a - b).abs());
    Ok(differences.fold(0.0, f64::max)
        / expected.iter().map(|logit| logit.abs()).fold(0.0, f64::max))
}

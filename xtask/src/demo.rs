//! Answers a question with a small model, on a machine that may have nothing set up.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{tools, util};

pub const MODEL: &str = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

/// Build everything, answer a question with a small model, and say which device ran it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to ask.
    #[arg(default_value = "What is the capital of Japan?")]
    question: String,
}

pub fn run(args: Args) -> Result<()> {
    tools::ensure()?;
    eprintln!(
        "The first run compiles llama.cpp; logs are in {}",
        util::cache()?.join("logs").display()
    );
    let answer = util::output(
        util::cargo()
            .args([
                "run",
                "--package=llama-hip-cli",
                "--",
                "run",
                "--json",
                "--temperature=0",
            ])
            .args(["--max-tokens=200", "--", MODEL, &args.question]),
    )?;
    let answer: Value =
        serde_json::from_str(&answer).context("`llama-hip run --json` printed no JSON")?;
    println!(
        "> {}\n{}\n\nDevice: {}",
        args.question,
        plain(&answer["text"]),
        plain(&answer["device"])
    );
    Ok(())
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

//! The llama-hip command: run local language models on AMD GPUs.

mod bundle;
mod cache;
mod completions;
mod doctor;
mod embed;
mod flags;
mod input;
mod interrupt;
mod log;
mod output;
mod overwrite;
mod problem;
mod progress;
mod pull;
mod rerank;
mod run;
mod serve;
mod tokenize;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Run local language models on AMD GPUs.
#[derive(Debug, Parser)]
#[command(name = "llama-hip", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    verbosity: log::Verbosity,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Tokenize(tokenize::Args),
    Embed(embed::Args),
    Rerank(rerank::Args),
    Pull(pull::Args),
    Serve(Box<serve::Args>),
    Doctor(doctor::Args),
    Bundle(bundle::Args),
    Cache(cache::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    log::start(&cli.verbosity);
    let result = match cli.command {
        Command::Run(args) => run::run(*args),
        Command::Tokenize(args) => tokenize::run(args),
        Command::Embed(args) => embed::run(args),
        Command::Rerank(args) => rerank::run(args),
        Command::Pull(args) => pull::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Doctor(args) => doctor::run(args),
        Command::Bundle(args) => bundle::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic on a closed pipe.
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::from(if error.is::<flags::WrongCall>() { 2 } else { 1 })
        }
    }
}

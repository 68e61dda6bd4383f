//! The llama-hip command: run local language models on AMD GPUs.

mod bench;
mod bundle;
mod cache;
mod completions;
mod doctor;
mod embed;
mod flags;
mod input;
mod interrupt;
mod list;
mod log;
mod output;
mod overwrite;
mod progress;
mod pull;
mod remove;
mod rerank;
mod rpc_server;
mod run;
mod serve;
mod show;
mod tokenize;
mod usage_error;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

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
    Bench(bench::Args),
    Pull(pull::Args),
    List(list::Args),
    Show(show::Args),
    Remove(remove::Args),
    Serve(Box<serve::Args>),
    /// Run one model for `serve`.
    #[command(hide = true)]
    Worker,
    RpcServer(rpc_server::Args),
    Doctor(doctor::Args),
    Bundle(bundle::Args),
    Cache(cache::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let typed = matches.subcommand().map_or(&matches, |(_, typed)| typed);
    log::start(&cli.verbosity);
    let result = match cli.command {
        Command::Run(args) => run::run(*args),
        Command::Tokenize(args) => tokenize::run(args),
        Command::Embed(args) => embed::run(args),
        Command::Rerank(args) => rerank::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Pull(args) => pull::run(args),
        Command::List(args) => list::run(args),
        Command::Show(args) => show::run(args),
        Command::Remove(args) => remove::run(args),
        Command::Serve(args) => serve::run(*args, typed),
        Command::Worker => serve::run_worker(),
        Command::RpcServer(args) => rpc_server::run(args),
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
            ExitCode::from(if error.is::<usage_error::UsageError>() {
                2
            } else {
                1
            })
        }
    }
}

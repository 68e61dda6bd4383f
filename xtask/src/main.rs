//! Set-up, vendoring, bindings and test lanes. docs/testing.md describes each command.

mod bindings;
#[allow(dead_code, reason = "no lane uses it yet")]
mod debian;
mod demo;
mod script;
mod test;
mod tools;
mod util;
mod vendor;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for llama-hip.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Demo(demo::Args),
    Test(test::Args),
    /// Install CMake and Ninja into a private folder, if they are missing.
    Tools,
    /// Copy the pinned llama.cpp into ggml-hip-sys, for offline builds and packaging.
    Vendor,
    Bindings(bindings::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(args),
        Task::Test(args) => test::run(args),
        Task::Tools => tools::ensure(),
        Task::Vendor => vendor::run(),
        Task::Bindings(args) => bindings::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

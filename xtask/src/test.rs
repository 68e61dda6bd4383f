//! The whole test suite, on a machine that may have nothing set up.

use anyhow::Result;

use crate::{tools, util};

/// Run the tests, after installing CMake and Ninja if they are missing.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Passed on to `cargo test`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    tools::ensure()?;
    eprintln!(
        "The first run compiles llama.cpp; logs are in {}",
        util::cache()?.join("logs").display()
    );
    let picks_package = args
        .cargo
        .iter()
        .any(|arg| arg.starts_with("-p") || arg.starts_with("--package"));
    util::run(
        util::cargo()
            .args(["test", "--no-fail-fast"])
            .args((!picks_package).then_some("--workspace"))
            .args(args.cargo),
    )
}

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

/// Print the script that gives a shell tab completion.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell.
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "llama-hip", &mut script);
    output::write(script)
}

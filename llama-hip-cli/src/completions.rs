use anyhow::Result;
use clap_complete::Shell;

use crate::output;

/// Print the script that gives a shell tab completion.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell.
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<()> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "llama-hip", &mut script);
    output::write(script)
}

use anyhow::Result;

use crate::flags::{ModelName, fetch, lookup};
use crate::output;

/// Download or import a model, and print the path of its GGUF file.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelName,
}

pub fn run(args: Args) -> Result<()> {
    let path = fetch(&lookup(&args.model.name)?)?;
    output::write([path.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

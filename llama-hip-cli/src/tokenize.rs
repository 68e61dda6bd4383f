use anyhow::Result;
use llama_hip::{Device, ModelOptions};

use crate::flags::{ModelName, fetch, lookup};
use crate::{input, output};

/// Print the token ids of standard input as a JSON array, with no special tokens added.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelName,

    /// Read spellings such as <|im_start|> as control tokens, and not as text.
    #[arg(long)]
    markup: bool,
}

pub fn run(args: Args) -> Result<()> {
    let options = ModelOptions::new().device(Device::Cpu);
    let model = options.load(fetch(&lookup(&args.model.name)?)?)?;
    let text = input::stdin()?;
    let tokens = if args.markup {
        model.tokenize_markup(&text)?
    } else {
        model.tokenize(&text)?
    };
    output::json(&tokens)
}

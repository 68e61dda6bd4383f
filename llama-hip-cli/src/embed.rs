use anyhow::Result;
use clap::ValueEnum;
use llama_hip::{EmbedOptions, Pooling};

use crate::flags::ModelFlags;
use crate::{interrupt, output};

/// Print a JSON array with one normalised vector for each text.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The texts to embed.
    #[arg(value_name = "TEXT", required = true, help_heading = None)]
    texts: Vec<String>,

    /// Embed the start of a text that is longer than the model's window, instead of failing.
    #[arg(long, help_heading = None)]
    truncate: bool,

    /// How the tokens' vectors become one [default: the model's own way, or the mean].
    #[arg(long, ignore_case = true, help_heading = None)]
    pooling: Option<PoolingName>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PoolingName {
    Mean,
    #[value(alias = "cls")]
    First,
    Last,
}

pub fn run(args: Args) -> Result<()> {
    let model = args.model.load()?;
    let options = EmbedOptions::new().truncate(args.truncate);
    let options = match args.pooling {
        None => options,
        Some(PoolingName::Mean) => options.pooling(Pooling::Mean),
        Some(PoolingName::First) => options.pooling(Pooling::First),
        Some(PoolingName::Last) => options.pooling(Pooling::Last),
    };
    let embeddings =
        interrupt::cancelling(|cancel| model.embed_with(&args.texts, &options.cancel(cancel)))?;
    output::json(&embeddings.vectors)
}

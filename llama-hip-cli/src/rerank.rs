use anyhow::Result;
use llama_hip::RerankOptions;

use crate::flags::ModelFlags;
use crate::{input, interrupt, output};

/// Print a JSON array with a cross-encoder's raw score for each text, in the texts' order.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// What the texts are to answer.
    #[arg(help_heading = None)]
    query: String,

    /// The texts to score; `-` stands for the lines of standard input.
    #[arg(value_name = "TEXT", required = true, help_heading = None)]
    texts: Vec<String>,

    /// Cut the longer of the query and a text to fit the model's window, instead of failing.
    #[arg(long, help_heading = None)]
    truncate: bool,
}

pub fn run(args: Args) -> Result<()> {
    let texts = input::texts(args.texts, "score")?;
    let (model, options) = (
        args.model.load()?,
        RerankOptions::new().truncate(args.truncate),
    );
    let ranking = interrupt::cancelling(|cancel| {
        model.rerank_with(&args.query, &texts, &options.cancel(cancel))
    })?;
    input::warn_of_unread_text();
    output::json(&ranking.scores)
}

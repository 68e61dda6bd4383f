use anyhow::Result;
use clap::ValueEnum;
use llama_hip::Builder;
use llama_hip::{EmbedOptions, Pooling, TextKind};

use crate::flags::ModelFlags;
use crate::{input, interrupt, output};

/// Print a JSON array with one normalised vector for each text.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The texts to embed; `-` stands for the lines of standard input.
    #[arg(value_name = "TEXT", required = true, help_heading = None)]
    texts: Vec<String>,

    /// Embed the start of a text that is longer than the model's window, instead of failing.
    #[arg(long, help_heading = None)]
    truncate: bool,

    /// How the tokens' vectors become one [default: the model's own way, or the mean].
    #[arg(long, ignore_case = true, help_heading = None)]
    pooling: Option<PoolingName>,

    /// Put the model's own prompt for this kind of text before each.
    #[arg(long, ignore_case = true, help_heading = None)]
    kind: Option<KindName>,

    /// Put this before each text, such as "query: ".
    #[arg(long, value_name = "TEXT", conflicts_with = "kind", help_heading = None)]
    prefix: Option<String>,

    /// Keep only this many numbers of each vector.
    #[arg(long, value_name = "N", help_heading = None)]
    dimensions: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum KindName {
    Query,
    #[value(alias = "passage")]
    Document,
}

impl From<KindName> for TextKind {
    fn from(name: KindName) -> Self {
        match name {
            KindName::Query => Self::Query,
            KindName::Document => Self::Document,
        }
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PoolingName {
    Mean,
    #[value(alias = "cls")]
    First,
    Last,
}

pub fn run(args: Args) -> Result<()> {
    let texts = input::texts(args.texts, "vector")?;
    let model = args.model.load()?;
    let options = EmbedOptions::new()
        .truncate(args.truncate)
        .with(args.kind.map(Into::into), EmbedOptions::kind)
        .with(args.prefix, EmbedOptions::prompt)
        .with(args.dimensions, EmbedOptions::dimensions);
    let options = match args.pooling {
        None => options,
        Some(PoolingName::Mean) => options.pooling(Pooling::Mean),
        Some(PoolingName::First) => options.pooling(Pooling::First),
        Some(PoolingName::Last) => options.pooling(Pooling::Last),
    };
    let embeddings =
        interrupt::cancelling(|cancel| model.embed_with(&texts, &options.cancel(cancel)))?;
    input::warn_of_unread_text();
    output::json(&embeddings.vectors)
}

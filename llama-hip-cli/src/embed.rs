use anyhow::{Result, ensure};
use clap::ValueEnum;
use llama_hip::{EmbedOptions, Pooling};

use crate::flags::{ModelFlags, WrongCall};
use crate::problem::Problem;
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
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum PoolingName {
    Mean,
    #[value(alias = "cls")]
    First,
    Last,
}

pub fn run(args: Args) -> Result<()> {
    let texts = args.texts()?;
    let model = args.model.load()?;
    let options = EmbedOptions::new().truncate(args.truncate);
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

impl Args {
    fn texts(&self) -> Result<Vec<String>> {
        let mut texts = self.texts.clone();
        let Some(at) = texts.iter().position(|text| text == input::DASH) else {
            return Ok(texts);
        };
        ensure!(
            !texts[at + 1..].iter().any(|text| text == input::DASH),
            WrongCall(Problem::new(
                "standard input can be read only once",
                "give one `-`"
            ))
        );
        let piped = input::prompt(&input::stdin()?);
        let (blank, lines): (Vec<_>, Vec<_>) =
            piped.lines().partition(|line| line.trim().is_empty());
        ensure!(
            !lines.is_empty(),
            Problem::new("standard input has no text", "give one text on each line")
        );
        if !blank.is_empty() {
            tracing::warn!(
                "blank lines get no vector, and standard input has {}",
                blank.len()
            );
        }
        texts.splice(at..=at, lines.into_iter().map(String::from));
        Ok(texts)
    }
}

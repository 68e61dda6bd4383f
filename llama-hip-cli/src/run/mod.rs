//! `llama-hip run`: one answer, or a chat.

mod answer;
mod chat;
mod conversation;
mod editor;
mod picker;
mod settings;
mod suggestions;
mod wrap;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use llama_hip::Diagnostic;
use llama_hip::{Constraint, Error, FinishReason, Picture};

use self::answer::Printer;
use self::conversation::Conversation;
use self::settings::Settings;
use crate::flags::{self, LoadFlags, SamplingFlags, TemplateFlags};
use crate::input::DASH;
use crate::usage_error::UsageError;
use crate::{input, interrupt};

/// Answer a prompt, or open a chat.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON object with the text, the tokens, the device and the timings.
    #[arg(long)]
    json: bool,

    /// Continue the prompt as it stands, with no chat template.
    #[arg(long, requires = "prompt", conflicts_with_all = ["system", "TemplateFlags"])]
    raw: bool,

    /// Instructions for the model.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,

    /// Show the model this picture, before the prompt or the chat's first message; may be repeated.
    #[arg(long = "image", value_name = "FILE", conflicts_with = "raw")]
    images: Vec<PathBuf>,

    /// Go on from a chat that /save wrote.
    #[arg(
        long = "continue",
        value_name = "FILE",
        visible_alias = "resume",
        conflicts_with = "raw"
    )]
    saved: Option<PathBuf>,

    /// Answer in JSON that this JSON Schema accepts.
    #[arg(long, value_name = "FILE", group = "form")]
    schema: Option<PathBuf>,

    /// Answer in text that this GBNF grammar accepts.
    #[arg(long, value_name = "FILE", group = "form")]
    grammar: Option<PathBuf>,

    /// Answer in text that this regular expression matches whole.
    #[arg(
        long,
        value_name = "PATTERN",
        group = "form",
        allow_hyphen_values = true
    )]
    regex: Option<String>,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    template: TemplateFlags,

    /// A part of an installed model's name, a GGUF file, a model's folder, OWNER/REPO[:QUANT] on Hugging Face, or
    /// ollama:NAME[:TAG]. Without one, a terminal offers some.
    #[arg(value_hint = clap::ValueHint::AnyPath, help_heading = None)]
    #[allow(rustdoc::broken_intra_doc_links, reason = "it is help text")]
    model: Option<OsString>,

    #[command(flatten)]
    loading: LoadFlags,

    /// What to answer; `-` reads it from standard input. Without one, a chat opens.
    #[arg(help_heading = None)]
    prompt: Option<String>,

    /// A `-` after the prompt adds standard input to it.
    #[arg(value_name = "-", help_heading = None)]
    more: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    // Whatever can be refused is refused before the model is fetched.
    let constraint = args.constraint()?;
    let must_be_whole = constraint.is_some() && !args.json;
    let settings = Settings::new(args.sampling.clone(), constraint);
    let options = settings.options()?;
    let template = args.template.options()?;
    let prompt = args.prompt()?;
    let pictures: Vec<_> = (args.images.iter().map(Picture::open)).collect::<Result<_, _>>()?;
    let loading = (args.loading.options()?).speculate(args.sampling.speculates());

    let source = match &args.model {
        Some(name) => flags::lookup(name)?,
        None => picker::pick(args.loading.device)?,
    };
    let model = flags::load(loading, source)?;
    args.template.warn_of_unread_variables(model.info());
    let printer = Printer::new(
        &model,
        args.json,
        prompt.is_none() && io::stdin().is_terminal(),
    );
    let open_chat = || {
        let chat = model.chat_with(template)?;
        let mut conversation =
            Conversation::new(chat, args.system.as_deref(), pictures, settings, &printer);
        (args.saved.iter()).try_for_each(|path| conversation.load(path))?;
        anyhow::Ok(conversation)
    };
    let Some(prompt) = prompt else {
        return chat::converse(open_chat()?);
    };
    let has_warned = input::warn_of_unread_text();
    let finish_reason = if args.raw {
        interrupt::cancelling(|cancel| {
            printer.print(model.complete(&prompt, &options.clone().cancel(cancel))?)
        })?
    } else {
        open_chat()?.answer(&prompt)?
    };
    // The pipe's writer may have been slower than the load.
    if !has_warned {
        input::warn_of_unread_text();
    }
    match finish_reason {
        FinishReason::Cancelled => Err(Error::Cancelled.into()),
        FinishReason::Length if must_be_whole => bail!(Diagnostic::new(
            "the token limit cut the answer short of the required form",
            "raise --max-tokens or --ctx, or bound the form's strings and lists"
        )),
        FinishReason::Length if !args.json && !args.sampling.limits_tokens() => {
            tracing::warn!("the context is full, which cut the answer short");
            Ok(())
        }
        _ => Ok(()),
    }
}

impl Args {
    fn prompt(&self) -> Result<Option<String>> {
        let piped = || anyhow::Ok(input::prompt(&input::stdin()?));
        let beside = || {
            let text = piped()?;
            ensure!(
                !text.trim().is_empty(),
                Diagnostic::new(
                    "standard input has no text",
                    "pipe some in, or leave the `-` out"
                )
            );
            Ok(text)
        };
        let prompt = match (self.prompt.as_deref(), self.more.as_deref()) {
            (None, _) => return Ok(None),
            (Some(DASH), None) => piped()?,
            (Some(text), None) => text.to_owned(),
            (Some(text), Some(DASH)) if text != DASH => format!("{text}\n\n{}", beside()?),
            (Some(DASH), Some(text)) if text != DASH => format!("{}\n\n{text}", beside()?),
            _ => bail!(UsageError(Diagnostic::new(
                "there are two prompts",
                "put the whole prompt in quotes; a `-` beside it adds standard input"
            ))),
        };
        ensure!(
            self.raw || !prompt.trim().is_empty(),
            Diagnostic::new(
                "the prompt is empty",
                "give some text, or leave the prompt out to open a chat"
            )
        );
        Ok(Some(prompt))
    }

    fn constraint(&self) -> Result<Option<Constraint>> {
        let from_file = |path: &PathBuf, parse: fn(&str) -> llama_hip::Result<Constraint>| {
            let parsed = parse(&input::file(path)?);
            anyhow::Ok(parsed.map_err(|error| Diagnostic::from(error).about(path.display()))?)
        };
        Ok(match (&self.schema, &self.grammar, &self.regex) {
            (Some(path), ..) => Some(from_file(path, Constraint::parse_json_schema)?),
            (_, Some(path), _) => Some(from_file(path, Constraint::gbnf)?),
            (.., Some(pattern)) => Some(Constraint::regex(pattern)?),
            _ => None,
        })
    }
}

//! A conversation, typed in a terminal or piped in with a turn on each line.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use llama_hip::Diagnostic;
use llama_hip::{FinishReason, Picture, Role};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;

use super::conversation::Conversation;
use super::editor::{self, Typed};
use crate::{input, output};

const HELP: &str = r#"/retry          answer the last message again
/set NAME VALUE change a sampling flag, such as temperature; with no VALUE, reset it
/show           show the model, where it runs, and the settings
/clear          forget the conversation
/system [TEXT]  show or set the system prompt
/image FILE     show a picture with the next message
/save FILE      save the conversation
/load FILE      continue a saved one
/bye, /exit     leave, as Ctrl-D does
Ctrl-C stops an answer. For several lines, paste them, press Alt-Enter, or put """ around them.
Start with a space to send a word that has a / before it.
"#;

pub fn converse(mut conversation: Conversation<'_>) -> Result<()> {
    if !io::stdin().is_terminal() {
        // Piped text is data: it holds no commands, and the first failure ends the program.
        return input::lines().try_for_each(|line| answer(&mut conversation, &line?));
    }
    let mut history = DefaultHistory::new();
    tracing::info!("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.");
    loop {
        let outcome = match editor::read(&mut history) {
            Ok(Typed::Quoted(text)) => answer(&mut conversation, &text),
            Ok(Typed::Line(line)) => match command(&line) {
                Some((word, "")) if ["bye", "exit", "quit"].contains(&&*word) => return Ok(()),
                Some((word, rest)) => obey(&mut conversation, &word, rest),
                None => answer(&mut conversation, &line),
            },
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => bail!(Diagnostic::new(
                format!("cannot read the terminal: {error}"),
                "give a prompt"
            )),
        };
        match outcome {
            Err(error) if error.is::<output::ClosedPipe>() => return Err(error),
            Err(error) => tracing::error!("{error}"),
            Ok(()) => {}
        }
    }
}

/// Its word, and the rest of the line. A path such as `/etc/hosts` is none.
fn command(line: &str) -> Option<(String, &str)> {
    let line = line.strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_word =
        word == "?" || !word.is_empty() && word.chars().all(|it| it.is_ascii_alphabetic());
    is_word.then(|| (word.to_ascii_lowercase(), rest.trim()))
}

fn obey(conversation: &mut Conversation<'_>, word: &str, rest: &str) -> Result<()> {
    match (word, rest) {
        ("help" | "?", _) => output::write(HELP)?,
        ("retry", "") => warn_if_cut(conversation.retry()?),
        ("set", setting) => conversation.settings.set(setting)?,
        ("show", "") => output::write(conversation.settings.describe(&conversation.chat)?)?,
        ("clear", "") => {
            conversation.pictures.clear();
            (conversation.chat.messages_mut()).retain(|message| message.role == Role::System);
        }
        ("system", "") => match conversation.system_prompt() {
            Some(text) => output::write(format!("{text}\n"))?,
            None => tracing::info!("there is no system prompt"),
        },
        ("system", text) => conversation.chat.set_system(text),
        ("save" | "load" | "image", "") => bail!(Diagnostic::new(
            "no file is named",
            format!("type /{word} FILE")
        )),
        ("save", path) => conversation.chat.save(typed_path(path))?,
        ("load", path) => conversation.load(&typed_path(path))?,
        ("image", path) => {
            let fix = "run a model that sees, and name its `mmproj` file with --projector";
            ensure!(
                conversation.chat.model().sees_pictures(),
                Diagnostic::new("this model has no projector", fix)
            );
            conversation.pictures.push(Picture::open(typed_path(path))?);
        }
        _ => bail!(Diagnostic::new(
            format!(
                "there is no command {}",
                format!("/{word} {rest:.40}").trim_end()
            ),
            "see /help, or start with a space to send it"
        )),
    }
    Ok(())
}

fn answer(conversation: &mut Conversation<'_>, text: &str) -> Result<()> {
    if !text.trim().is_empty() {
        warn_if_cut(conversation.answer(text)?);
    }
    Ok(())
}

fn warn_if_cut(reason: FinishReason) {
    if reason == FinishReason::Length {
        tracing::warn!("the token limit cut the answer short");
    }
}

/// A path as a shell would read it, with `~` for the home folder and `\ ` for a space.
fn typed_path(text: &str) -> PathBuf {
    // A terminal quotes a file that is dragged onto it.
    let text = text.trim_matches(['"', '\'']);
    let path = PathBuf::from(match cfg!(windows) {
        true => text.to_owned(),
        false => text.replace("\\ ", " "),
    });
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

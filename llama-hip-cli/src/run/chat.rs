//! A conversation, typed in a terminal or piped in with a turn on each line.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use llama_hip::{Chat, FinishReason, GenerateOptions, Role};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Behavior, Config, DefaultEditor};

use super::answer::Printer;
use crate::problem::Problem;
use crate::{input, interrupt, output};

const HELP: &str = "\
/clear      forget the conversation
/save FILE  save it
/load FILE  continue a saved one
/exit       leave, as Ctrl-D does
Ctrl-C stops an answer. A paste may have several lines. Start with a space to send one of these words.";

pub fn converse(
    chat: Chat,
    system: Option<&str>,
    options: &GenerateOptions,
    printer: &Printer,
) -> Result<()> {
    let mut conversation = Conversation {
        chat,
        system,
        options,
        printer,
    };
    if io::stdin().is_terminal() {
        conversation.typed()
    } else {
        conversation.piped()
    }
}

struct Conversation<'a> {
    chat: Chat,
    /// What `--system` gave.
    system: Option<&'a str>,
    options: &'a GenerateOptions,
    printer: &'a Printer,
}

impl Conversation<'_> {
    /// Piped text is data: it holds no commands, and the first failure ends the program.
    fn piped(&mut self) -> Result<()> {
        input::lines().try_for_each(|line| self.answer(&line?))
    }

    fn typed(&mut self) -> Result<()> {
        let mut history = DefaultHistory::new();
        tracing::info!("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.");
        loop {
            let line = match read_line(&mut history) {
                Ok(line) if line.trim_end() == "/exit" => return Ok(()),
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => bail!(Problem::new(
                    format!("cannot read the terminal: {error}"),
                    "give a prompt"
                )),
            };
            match self.obey(&line) {
                Err(error) if error.is::<output::ClosedPipe>() => return Err(error),
                Err(error) => tracing::error!("{error}"),
                Ok(()) => {}
            }
        }
    }

    fn obey(&mut self, line: &str) -> Result<()> {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        // A terminal quotes a file that is dragged onto it.
        match (word, rest.trim().trim_matches(['"', '\''])) {
            ("/help", "") => output::write(format!("{HELP}\n"))?,
            ("/clear", "") => {
                let messages = self.chat.messages_mut();
                messages.retain(|message| message.role == Role::System);
            }
            ("/save" | "/load", "") => bail!(Problem::new(
                "no file is named",
                format!("type {word} FILE")
            )),
            ("/save", path) => self.chat.save(typed_path(path))?,
            ("/load", path) => self.load(&typed_path(path))?,
            _ => self.answer(line)?,
        }
        Ok(())
    }

    fn load(&mut self, path: &Path) -> Result<()> {
        self.chat.restore(path)?;
        let first = self.chat.messages().first();
        let saved = first.filter(|message| message.role == Role::System);
        let saved = saved.map(|message| message.content.as_str());
        if let Some(system) = self.system.filter(|&system| Some(system) != saved) {
            if saved.is_some() {
                tracing::warn!("--system takes the place of the saved chat's system prompt");
            }
            self.chat.set_system(system);
        }
        Ok(())
    }

    fn answer(&mut self, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        interrupt::cancelling(|cancel| {
            let options = self.options.clone().cancel(cancel);
            let reply = self.chat.send_with(text, &options)?;
            if self.printer.print(reply)? == FinishReason::Length {
                tracing::warn!("the token limit cut the answer short");
            }
            Ok(())
        })
    }
}

/// A path as a shell would read it, with `~` for the home folder and `\ ` for a space.
fn typed_path(text: &str) -> PathBuf {
    let path = PathBuf::from(match cfg!(windows) {
        true => text.to_owned(),
        false => text.replace("\\ ", " "),
    });
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

/// An editor takes SIGINT over for as long as it lives, so none may be alive during an answer.
fn read_line(history: &mut DefaultHistory) -> rustyline::Result<String> {
    // The prompt and the echo stay out of a redirected standard output.
    let config = Config::builder().behavior(Behavior::PreferTerm);
    let config = config.auto_add_history(true).build();
    let mut editor = DefaultEditor::with_history(config, std::mem::take(history))?;
    let line = editor.readline("> ");
    *history = std::mem::take(editor.history_mut());
    line
}

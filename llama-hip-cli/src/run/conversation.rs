//! A chat, with what the flags and the commands have set for it.

use std::path::Path;

use anyhow::Result;
use llama_hip::{Chat, FinishReason, GenerateOptions, Message, Picture, Role};

use super::answer::Printer;
use crate::interrupt;

pub struct Conversation<'a> {
    pub chat: Chat,
    /// For the next message.
    pub pictures: Vec<Picture>,
    /// What `--system` gave.
    system: Option<&'a str>,
    options: &'a GenerateOptions,
    printer: &'a Printer,
}

impl<'a> Conversation<'a> {
    pub fn new(
        mut chat: Chat,
        system: Option<&'a str>,
        pictures: Vec<Picture>,
        options: &'a GenerateOptions,
        printer: &'a Printer,
    ) -> Self {
        if let Some(system) = system {
            chat.set_system(system);
        }
        Self {
            chat,
            pictures,
            system,
            options,
            printer,
        }
    }

    pub fn system_prompt(&self) -> Option<&str> {
        let first = self.chat.messages().first();
        Some(
            &first
                .filter(|message| message.role == Role::System)?
                .content,
        )
    }

    pub fn load(&mut self, path: &Path) -> Result<()> {
        self.chat.restore(path)?;
        let saved = self.system_prompt();
        if let Some(system) = self.system.filter(|&system| Some(system) != saved) {
            if saved.is_some() {
                tracing::warn!("--system takes the place of the saved chat's system prompt");
            }
            self.chat.set_system(system);
        }
        Ok(())
    }

    /// A message that gets no answer leaves the history, so that a damaged picture spoils no later one.
    pub fn answer(&mut self, text: &str) -> Result<FinishReason> {
        let before = self.chat.messages().len();
        let message = self
            .pictures
            .drain(..)
            .fold(Message::user(""), Message::picture);
        self.chat.push(message.text(text));
        let answered = interrupt::cancelling(|cancel| {
            let options = self.options.clone().cancel(cancel);
            self.printer.print(self.chat.reply_with(&options)?)
        });
        answered.inspect_err(|_| self.chat.messages_mut().truncate(before))
    }
}

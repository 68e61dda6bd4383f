//! A chat, with what the flags and the commands have set for it.

use std::path::Path;

use anyhow::{Result, bail};
use llama_hip::{Chat, Diagnostic, FinishReason, Message, Picture, Role};

use super::answer::Printer;
use super::settings::Settings;
use crate::interrupt;

pub struct Conversation<'a> {
    pub chat: Chat,
    /// For the next message.
    pub pictures: Vec<Picture>,
    /// What `--system` gave.
    system: Option<&'a str>,
    pub settings: Settings,
    printer: &'a Printer,
}

impl<'a> Conversation<'a> {
    pub fn new(
        mut chat: Chat,
        system: Option<&'a str>,
        pictures: Vec<Picture>,
        settings: Settings,
        printer: &'a Printer,
    ) -> Self {
        if let Some(system) = system {
            chat.set_system(system);
        }
        Self {
            chat,
            pictures,
            system,
            settings,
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
        self.reply()
            .inspect_err(|_| self.chat.messages_mut().truncate(before))
    }

    /// Answers the last message again. If that fails, the earlier answer stays.
    pub fn retry(&mut self) -> Result<FinishReason> {
        let messages = self.chat.messages_mut();
        let Some(last) = messages.iter().rposition(|it| it.role == Role::User) else {
            bail!(Diagnostic::new(
                "there is no answer to try again",
                "send a message first"
            ));
        };
        let earlier = messages.split_off(last + 1);
        self.reply()
            .inspect_err(|_| drop(self.chat.messages_mut().splice(last + 1.., earlier)))
    }

    fn reply(&mut self) -> Result<FinishReason> {
        let options = self.settings.options()?;
        interrupt::cancelling(|cancel| {
            self.printer
                .print(self.chat.reply_with(&options.cancel(cancel))?)
        })
    }
}

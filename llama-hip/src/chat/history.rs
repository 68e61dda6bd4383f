//! The messages of a chat or a conversation, and how a reply joins them.

use serde::{Deserialize, Serialize};

use super::render::Renderer;
use super::window;
use crate::generate::PreparedJob;
use crate::model::LocalModel;
use crate::{ChatOptions, GenerateOptions, Message, Result, Role};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) messages: Vec<Message>,
    /// Turns before this message no longer fit the context.
    pub(crate) first_shown: usize,
}

/// What is done to a history before a reply to it.
pub(crate) enum Edit {
    Nothing,
    Add(Message),
    /// Takes the last message away, if it is the assistant's.
    DropReply,
}

impl History {
    pub(crate) fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            first_shown: 0,
        }
    }

    pub(crate) fn set_system(&mut self, text: String) {
        let leading = self
            .messages
            .iter()
            .take_while(|it| it.role == Role::System);
        self.messages
            .splice(..leading.count(), [Message::system(text)]);
        self.first_shown = 0;
    }

    /// Gives the edit that takes this one back.
    pub(crate) fn apply(&mut self, edit: Edit) -> impl FnOnce(&mut Self) + use<> {
        let is_reply =
            |last: &mut Message| matches!(edit, Edit::DropReply) && last.role == Role::Assistant;
        let dropped = self.messages.pop_if(is_reply);
        let (length, first_shown) = (self.messages.len(), self.first_shown);
        if let Edit::Add(message) = edit {
            self.messages.push(message);
        }
        move |history| {
            history.messages.splice(length.., dropped);
            history.first_shown = first_shown;
        }
    }

    /// The job for a reply. This also notes which messages it is shown.
    pub(crate) fn prepare_reply(
        &mut self,
        (model, options): (&LocalModel, &ChatOptions),
        generate: &GenerateOptions,
        limit: usize,
    ) -> Result<PreparedJob> {
        window::prepare(
            &Renderer::new(model, options)?,
            &self.messages,
            &mut self.first_shown,
            options.overflow,
            generate,
            limit,
        )
    }
}

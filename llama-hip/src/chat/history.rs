//! The messages of a chat or a conversation, and how a reply joins them.

use super::render::Renderer;
use super::window;
use crate::generate::PreparedJob;
use crate::{ChatOptions, GenerateOptions, Message, Model, Result};

#[derive(Clone, Default)]
pub(crate) struct History {
    pub(crate) messages: Vec<Message>,
    /// Turns before this message no longer fit the context.
    pub(crate) first_shown: usize,
}

impl History {
    pub(crate) fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            first_shown: 0,
        }
    }

    /// Adds any `message`, and gives `start` the job for a reply. If either fails, the history is as it was.
    pub(super) fn start_reply<T>(
        &mut self,
        message: Option<Message>,
        (renderer, options): (&Renderer, &ChatOptions),
        generate: &GenerateOptions,
        limit: usize,
        start: impl FnOnce(PreparedJob) -> Result<T>,
    ) -> Result<T> {
        let (before, mut first_shown) = (self.messages.len(), self.first_shown);
        self.messages.extend(message);
        let started = window::prepare(
            renderer,
            &self.messages,
            &mut first_shown,
            options.overflow,
            generate,
            limit,
        )
        .and_then(start);
        match started {
            Ok(_) => self.first_shown = first_shown,
            Err(_) => self.messages.truncate(before),
        }
        started
    }

    /// The same for an engine, which keeps no renderer and starts the job itself.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn prepare_reply(
        &mut self,
        message: Option<Message>,
        (model, options): (&Model, &ChatOptions),
        generate: &GenerateOptions,
        limit: usize,
    ) -> Result<PreparedJob> {
        self.start_reply(
            message,
            (&Renderer::new(model, options)?, options),
            generate,
            limit,
            Ok,
        )
    }
}

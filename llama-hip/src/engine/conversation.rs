//! A conversation that keeps its history, on an engine.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Engine, Response};
use crate::background::{Lane, lock};
use crate::{Cancel, ChatOptions, Error, GenerateOptions, Message, Output, Result, chat, generate};

#[derive(Default)]
struct History {
    messages: Vec<Message>,
    /// Turns before this message no longer fit the context.
    first_shown: usize,
    is_answering: bool,
}

/// What a [`Chat`](crate::Chat) is to a thread, for async code: a history, and replies to it that
/// take a place in an [`Engine`] only while they run.
///
/// Clones share the history, so a server can keep one for each visitor. It has one reply at a time.
///
/// ```
/// # use llama_hip::{ChatOptions, Engine};
/// async fn two_turns(engine: &Engine) -> llama_hip::Result<String> {
///     let conversation = engine.conversation(ChatOptions::new());
///     conversation.send("My name is Ada.").await?.await?;
///     Ok(conversation.send("What is my name?").await?.await?.text)
/// }
/// ```
#[derive(Clone)]
pub struct Conversation {
    engine: Engine,
    pub(super) options: Arc<ChatOptions>,
    history: Arc<Mutex<History>>,
}

/// Lets the next reply start when it is dropped.
struct Turn(Arc<Mutex<History>>);

impl Turn {
    fn end(self, output: &Output, continues: bool) {
        generate::record(&mut lock(&self.0).messages, output, continues);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.0).is_answering = false;
    }
}

impl Engine {
    /// Starts a conversation. Its options are checked with its first message.
    pub fn conversation(&self, options: ChatOptions) -> Conversation {
        Conversation {
            engine: self.clone(),
            options: Arc::new(options),
            history: Arc::default(),
        }
    }
}

impl Conversation {
    fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// A copy of the whole history.
    pub fn messages(&self) -> Vec<Message> {
        self.history().messages.clone()
    }

    /// Replaces the history.
    pub fn set_messages(&self, messages: impl Into<Vec<Message>>) {
        let mut history = self.history();
        (history.messages, history.first_shown) = (messages.into(), 0);
    }

    /// Adds a message, such as a system prompt or a tool's result, without asking for a reply.
    pub fn push(&self, message: Message) {
        self.history().messages.push(message);
    }

    /// The tokens of a prompt that showed the whole history.
    pub async fn count_tokens(&self) -> Result<usize> {
        let (model, options) = (self.engine.model().clone(), Arc::clone(&self.options));
        let messages = self.messages();
        let count = move || model.count_tokens(&messages, &options);
        Lane::default().run(Cancel::new(), count).await
    }

    /// Adds the user's text, or any message, and starts the reply.
    ///
    /// The reply joins the history when it ends or is dropped, as far as it was read. If it cannot
    /// start, the history is left as it was.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Response> {
        self.send_with(message, &self.options.generate).await
    }

    /// Like [`send`](Self::send), with other settings for this reply.
    pub async fn send_with(
        &self,
        message: impl Into<Message>,
        options: &GenerateOptions,
    ) -> Result<Response> {
        self.start(Some(message.into()), options).await
    }

    /// Starts a reply to the history as it stands.
    pub async fn reply(&self) -> Result<Response> {
        self.start(None, &self.options.generate).await
    }

    fn take_turn(&self) -> Result<(Turn, Vec<Message>, usize)> {
        let mut history = self.history();
        if std::mem::replace(&mut history.is_answering, true) {
            let fix = "read that to its end, or drop it";
            return Err(Error::invalid(
                "the conversation",
                "its last reply is still running",
                fix,
            ));
        }
        let turn = Turn(Arc::clone(&self.history));
        Ok((turn, history.messages.clone(), history.first_shown))
    }

    pub(super) async fn start(
        &self,
        message: Option<Message>,
        generate: &GenerateOptions,
    ) -> Result<Response> {
        let (turn, mut messages, mut first_shown) = self.take_turn()?;
        messages.extend(message.clone());
        let (options, continues) = (Arc::clone(&self.options), self.options.continues(&messages));
        let submitted = self
            .engine
            .submit_async(generate, move |model, generate, limit| {
                let prepared = chat::prepare(
                    model,
                    &messages,
                    &mut first_shown,
                    &options,
                    generate,
                    limit,
                )?;
                Ok((prepared, first_shown))
            });
        let (mut response, first_shown) = submitted.await?;
        let mut history = self.history();
        history.messages.extend(message);
        history.first_shown = first_shown;
        drop(history);
        response
            .reader
            .on_end(move |output| turn.end(output, continues));
        Ok(response)
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Conversation")
            .field("messages", &self.messages())
            .finish_non_exhaustive()
    }
}

//! A conversation that keeps its history, on an engine.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use super::history::{SharedHistory, Writer};
use super::{Engine, Response};
use crate::background::{SerialExecutor, lock};
use crate::{Cancel, ChatOptions, Error, GenerateOptions, Message, Result, generate};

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
    pub(super) history: Arc<Mutex<SharedHistory>>,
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
    fn history(&self) -> MutexGuard<'_, SharedHistory> {
        lock(&self.history)
    }

    /// A copy of the whole history.
    pub fn messages(&self) -> Vec<Message> {
        self.history().all()
    }

    /// Replaces the history. A reply that is still running no longer joins it, and a tool loop stops.
    pub fn set_messages(&self, messages: impl Into<Vec<Message>>) {
        self.history().replace(messages.into());
    }

    /// Adds a message, such as a system prompt or a tool's result, without asking for a reply. If one
    /// is running, the message goes after it.
    pub fn push(&self, message: Message) {
        self.history().push(message);
    }

    /// The tokens of a prompt that showed the whole history.
    pub async fn count_tokens(&self) -> Result<usize> {
        let (model, options) = (self.engine.model().clone(), Arc::clone(&self.options));
        let messages = self.messages();
        let count = move || model.count_tokens(&messages, &options);
        SerialExecutor::default().run(Cancel::new(), count).await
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
        self.start(
            Writer::acquire(&self.history)?,
            Some(message.into()),
            options,
        )
        .await
    }

    /// Starts a reply to the history as it stands.
    pub async fn reply(&self) -> Result<Response> {
        self.start(
            Writer::acquire(&self.history)?,
            None,
            &self.options.generate,
        )
        .await
    }

    pub(super) async fn start(
        &self,
        writer: Arc<Writer>,
        message: Option<Message>,
        generate: &GenerateOptions,
    ) -> Result<Response> {
        let mut history = writer
            .edit(|history| history.clone())
            .ok_or(Error::Cancelled)?;
        let options = Arc::clone(&self.options);
        let submitted = self
            .engine
            .submit_async(generate, move |model, generate, limit| {
                let prepared =
                    history.prepare_reply(message, (model, &options), generate, limit)?;
                Ok((prepared, history))
            });
        let (mut response, started) = submitted.await?;
        let continues = self.options.continues(&started.messages);
        writer.edit(|history| *history = started);
        response.on_end(move |reply| {
            writer.edit(|history| generate::record(&mut history.messages, reply, continues));
        });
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

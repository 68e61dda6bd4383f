//! A conversation that keeps its history, on an engine.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::executor::Input;
use super::history::{SharedHistory, Writer};
use super::{Engine, Response};
use crate::background::SerialExecutor;
use crate::chat::{Edit, History, SavedChat};
use crate::lock::lock;
use crate::{
    Cancel, ChatOptions, ChoiceScore, Error, GenerateOptions, Message, Model, Result, generate,
};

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
    pub(super) engine: Engine,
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

    /// The model that answers.
    pub fn model(&self) -> &Model {
        self.engine.model()
    }

    /// The current settings.
    pub fn options(&self) -> &ChatOptions {
        &self.options
    }

    /// Changes the settings for this handle's turns to come. Its clones keep theirs.
    pub fn set_options(&mut self, options: ChatOptions) {
        self.options = Arc::new(options);
    }

    /// Sets the system prompt, in place of any that the history starts with. A running reply or tool loop keeps the old one.
    pub fn set_system(&self, text: impl Into<String>) {
        self.history().set_system(text.into());
    }

    /// Another conversation, with a copy of the history. The engine evaluates nothing again that it still has.
    #[must_use]
    pub fn fork(&self) -> Self {
        let fork = self.engine.conversation((*self.options).clone());
        fork.history().replace(self.history().all());
        fork
    }

    /// Writes the messages to a file, as [`Chat::save`](crate::Chat::save) does. The KV cache is the engine's, and is not saved.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, messages) = (path.as_ref().to_owned(), self.messages());
        let saved = SavedChat {
            messages: messages.into(),
            first_shown: 0,
            cache: None,
        };
        (SerialExecutor::default().run(Cancel::new(), move || saved.write(&path, ""))).await
    }

    /// Replaces the history with one that a chat or a conversation has saved.
    pub async fn restore(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        let read = move || Ok(SavedChat::read(&path, None)?.messages.into_owned());
        self.set_messages(SerialExecutor::default().run(Cancel::new(), read).await?);
        Ok(())
    }

    /// A copy of the whole history.
    pub fn messages(&self) -> Vec<Message> {
        self.history().all().messages
    }

    /// Replaces the history. A reply that is still running no longer joins it, and a tool loop stops.
    pub fn set_messages(&self, messages: impl Into<Vec<Message>>) {
        self.history().replace(History::new(messages.into()));
    }

    /// Adds a message, such as a tool's result, without asking for a reply. If one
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
        let edit = Edit::Add(message.into());
        self.start(Writer::acquire(&self.history)?, edit, options)
            .await
    }

    /// Starts a reply to the history as it stands.
    pub async fn reply(&self) -> Result<Response> {
        self.reply_with(&self.options.generate).await
    }

    /// Like [`reply`](Self::reply), with other settings for this reply.
    pub async fn reply_with(&self, options: &GenerateOptions) -> Result<Response> {
        self.start(Writer::acquire(&self.history)?, Edit::Nothing, options)
            .await
    }

    /// Starts another reply in place of the last message, if that is the assistant's.
    pub async fn regenerate(&self) -> Result<Response> {
        let writer = Writer::acquire(&self.history)?;
        self.start(writer, Edit::DropReply, &self.options.generate)
            .await
    }

    /// As [`Chat::score_choices`](crate::Chat::score_choices).
    pub async fn score_choices(
        &self,
        choices: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Vec<ChoiceScore>> {
        let choices = self
            .options
            .scoring(choices.into_iter().map(Into::into).collect())?;
        let (history, mut scores) = (self.history().all(), Vec::new());
        for options in choices {
            let input = Input::Chat(history.clone(), options.clone().into());
            let response = self.engine.submit_async(input, &options.generate).await?;
            scores.push(ChoiceScore::of(&response.await?)?);
        }
        Ok(ChoiceScore::normalised(scores))
    }

    pub(super) async fn start(
        &self,
        writer: Arc<Writer>,
        edit: Edit,
        generate: &GenerateOptions,
    ) -> Result<Response> {
        let mut started = writer
            .edit(|history| history.clone())
            .ok_or(Error::Cancelled)?;
        drop(started.apply(edit));
        let input = Input::Chat(started.clone(), (*self.options).clone().into());
        let mut response = self.engine.submit_async(input, generate).await?;
        started.first_shown = response.prepared.first_shown;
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

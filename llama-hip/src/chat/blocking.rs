//! A conversation that keeps its history.

use std::fmt;
use std::path::Path;

use super::choices::ChoiceScore;
use super::history::{Edit, History};
use super::render::Renderer;
use super::saved::SavedChat;
use crate::{ChatOptions, GenerateOptions, Message, Model, Reply, Result, Session};

/// A conversation with a model.
///
/// Each turn renders the history through the template, and evaluates only the tokens that differ
/// from the last turn's. So the history may be edited at will.
///
/// ```
/// # use llama_hip::Message;
/// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
/// let mut chat = model.chat()?;
/// chat.set_system("Answer in one line.");
/// println!("{}", chat.send("Name a prime.")?.finish()?.text);
///
/// println!("Another try: {}", chat.regenerate()?.finish()?.text);
/// # Ok::<(), llama_hip::Error>(())
/// ```
///
/// | When | What happens |
/// |---|---|
/// | The history outgrows the context | The oldest turns are left out, as [`Overflow`](crate::Overflow) describes |
/// | The system prompt and the newest question alone do not fit | `Error::TooLong` |
/// | A reply reaches the end of the context | It ends with `FinishReason::Length` |
/// | A reply is dropped or cancelled | The history gets what was generated. A recurrent model first ends its batch, so that its state survives |
/// | The model has no template, or its template shows no message, or neither lists tools nor writes calls | An error |
/// | The history ends with the assistant's message | A new message starts, unless `continue_final_message` is set |
///
/// # Templates
///
/// [`Model::apply_template`] gives the prompt as text. A history that the template would refuse, or show only in part, is adapted to it. Only reasoning, and
/// what a template treats as that, is left to the template's own choice.
///
/// | The template does not take | So |
/// |---|---|
/// | Several system messages, or two of one role in a row | They are joined by a blank line |
/// | A system message there | It becomes the user's |
/// | The assistant first, or the user right after a tool | An empty user's turn, or a `.` from the assistant, goes between |
/// | Calls and results at all | They become the assistant's and the user's text |
/// | Calls, although it lists tools | They are written in the form that the template speaks of, and otherwise as JSON |
/// | A list of tools, although it writes calls | The list goes into the system prompt |
/// | Arguments that are no JSON object, as of a call that was cut short | Their text becomes the value of one argument |
/// | This `reasoning_effort` | It gets the nearest level that it takes |
/// | Parallel calls, text beside a call, or these ids | Each call gets a message, the text goes before it or before its result, and the ids are numbered |
pub struct Chat {
    session: Session,
    options: ChatOptions,
    history: History,
}

impl Model {
    /// Starts a conversation through the model's own template.
    pub fn chat(&self) -> Result<Chat> {
        self.chat_with(ChatOptions::new())
    }

    /// Starts a conversation with tools, another template or other settings.
    pub fn chat_with(&self, options: ChatOptions) -> Result<Chat> {
        let session = self.session()?;
        Renderer::new(&self.local()?, &options)?;
        Ok(Chat {
            session,
            options,
            history: History::default(),
        })
    }
}

impl Chat {
    /// The model that answers.
    pub fn model(&self) -> &Model {
        self.session.model()
    }

    /// The current settings.
    pub fn options(&self) -> &ChatOptions {
        &self.options
    }

    /// Changes the settings for the turns to come.
    pub fn set_options(&mut self, options: ChatOptions) -> Result<()> {
        Renderer::new(&self.model().local()?, &options)?;
        self.options = options;
        Ok(())
    }

    /// Sets the system prompt, in place of any that the history starts with.
    pub fn set_system(&mut self, text: impl Into<String>) {
        self.history.set_system(text.into());
    }

    /// The whole history.
    pub fn messages(&self) -> &[Message] {
        &self.history.messages
    }

    /// The history, for editing.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        self.history.first_shown = 0;
        &mut self.history.messages
    }

    /// Replaces the history.
    pub fn set_messages(&mut self, messages: impl Into<Vec<Message>>) {
        self.history = History::new(messages.into());
    }

    /// Adds a message, such as a tool's result, without asking for a reply.
    pub fn push(&mut self, message: Message) {
        self.history.messages.push(message);
    }

    /// Adds the user's text, or any message, and starts the reply.
    ///
    /// The reply joins the history when it is dropped, as far as it had come. If it cannot start,
    /// the history is left as it was.
    pub fn send(&mut self, message: impl Into<Message>) -> Result<Reply<'_>> {
        self.send_with(message, &self.options.generate.clone())
    }

    /// Like [`send`](Self::send), with other settings for this reply.
    pub fn send_with(
        &mut self,
        message: impl Into<Message>,
        options: &GenerateOptions,
    ) -> Result<Reply<'_>> {
        self.start(Edit::Add(message.into()), options)
    }

    /// Starts a reply to the history as it stands.
    pub fn reply(&mut self) -> Result<Reply<'_>> {
        self.reply_with(&self.options.generate.clone())
    }

    /// Like [`reply`](Self::reply), with other settings for this reply.
    pub fn reply_with(&mut self, options: &GenerateOptions) -> Result<Reply<'_>> {
        self.start(Edit::Nothing, options)
    }

    /// Starts another reply in place of the last message, if that is the assistant's.
    pub fn regenerate(&mut self) -> Result<Reply<'_>> {
        self.start(Edit::DropReply, &self.options.generate.clone())
    }

    /// Another chat with this one's history and settings, and a copy of its KV cache, so nothing is evaluated again.
    pub fn fork(&mut self) -> Result<Self> {
        let mut session = self.model().session()?;
        (self.session.save().into_iter()).for_each(|snapshot| session.restore(snapshot));
        Ok(Self {
            session,
            options: self.options.clone(),
            history: self.history.clone(),
        })
    }

    /// How likely a reply to the history is to start with each of `choices`, without reasoning first.
    /// The history is evaluated once, and stays as it is.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let mut chat = model.chat()?;
    /// chat.push("Is this spam? 'You won!'".into());
    /// println!("{:.2}", chat.score_choices(["Yes", "No"])?[0].probability);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn score_choices(
        &mut self,
        choices: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Vec<ChoiceScore>> {
        let (limit, mut history) = (self.model().context_size(), self.history.clone());
        let choices = self
            .options
            .scoring(choices.into_iter().map(Into::into).collect())?;
        let score = |options: ChatOptions| {
            let job = history.prepare_reply(
                (&self.model().local()?, &options),
                &options.generate,
                limit,
            )?;
            ChoiceScore::of(&self.session.start(job)?.finish()?)
        };
        Ok(ChoiceScore::normalised(
            choices.map(score).collect::<Result<_>>()?,
        ))
    }

    /// The tokens of a prompt that showed the whole history.
    pub fn count_tokens(&self) -> Result<usize> {
        self.model()
            .count_tokens(&self.history.messages, &self.options)
    }

    pub(super) fn start(&mut self, edit: Edit, options: &GenerateOptions) -> Result<Reply<'_>> {
        let (model, limit) = (self.model().local()?, self.model().context_size());
        let undo = self.history.apply(edit);
        let prepared = (self.history).prepare_reply((&model, &self.options), options, limit);
        let started = prepared.and_then(|job| self.session.start(job));
        let reply = started.inspect_err(|_| undo(&mut self.history))?;
        let continues = self.options.continues(&self.history.messages);
        Ok(reply.recorded_in(&mut self.history.messages, continues))
    }

    /// Writes the history, and the model's memory of it, to a file. The settings are not saved.
    ///
    /// It replaces only a saved chat or an empty file, writes through links, and keeps the file's permissions.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("monday.chat");
    /// let mut chat = model.chat()?;
    /// chat.send("Hello")?.finish()?;
    /// chat.save(&path)?;
    ///
    /// let mut later = model.chat()?;
    /// later.restore(&path)?;
    /// assert_eq!(later.messages(), chat.messages());
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    ///
    /// # The file
    ///
    /// Format version 1, or 2 if a message has `pictures`, each as its place in the text and its file in Base64. The first line is a JSON object, and the rest of the file is an optional cache.
    ///
    /// | Part | Holds |
    /// |---|---|
    /// | First line | `format` (`"llama-hip-chat"`), `version`, `messages`, and `first_shown`: the first message that still fitted the context |
    /// | 32 bytes | A SHA-256 of the model's identity and of all that follows |
    /// | The rest | A token count and the tokens, as little-endian `u32`, and then llama.cpp's state |
    ///
    /// The identity covers the build, the cache
    /// type, flash attention, and the path, size and time of change of the model and its adapters. A cache
    /// that fails the hash costs only time: the next turn computes it again. The hash guards against damage and
    /// not against forgery, so treat a stranger's saved chat as you would a stranger's model.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let saved = SavedChat {
            messages: self.history.messages.as_slice().into(),
            first_shown: self.history.first_shown,
            cache: self.session.save(),
        };
        saved.write(path.as_ref(), &self.identity().unwrap_or_default())
    }

    /// `None` once the model is unloaded.
    fn identity(&self) -> Option<String> {
        Some(self.model().local().ok()?.weights().identity.clone())
    }

    /// Replaces the history with a saved one.
    ///
    /// The messages open with any model and any later release. The saved memory is used if it is
    /// intact and from the same model file, settings and build; otherwise the next turn recomputes it.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let saved = SavedChat::read(path.as_ref(), self.identity().as_deref())?;
        self.history = History::new(saved.messages.into_owned());
        if let Some(snapshot) = saved.cache {
            self.history.first_shown = saved.first_shown;
            self.session.restore(snapshot);
        }
        Ok(())
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Chat")
            .field("model", self.model())
            .field("messages", &self.history.messages)
            .finish_non_exhaustive()
    }
}

//! A conversation that keeps its history.

use std::fmt;
use std::path::Path;

use super::history::History;
use super::render::Renderer;
use super::saved::SavedChat;
use crate::native::Budget;
use crate::{ChatOptions, GenerateOptions, Message, Model, Reply, Result, Role, Session};

/// The largest context that can be set.
const MOST_COUNTED: usize = 1 << 24;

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
/// chat.messages_mut().pop();
/// println!("Another try: {}", chat.reply()?.finish()?.text);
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
    renderer: Renderer,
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
        Ok(Chat {
            session: self.session()?,
            renderer: Renderer::new(self, &options)?,
            options,
            history: History::default(),
        })
    }

    /// The tokens of the prompt for a reply to `messages`, with their tools and pictures, also
    /// past the context. Nothing is evaluated, and no picture is decoded.
    pub fn count_tokens(&self, messages: &[Message], options: &ChatOptions) -> Result<usize> {
        let renderer = Renderer::new(self, options)?;
        if messages.is_empty() {
            return Ok(0);
        }
        let budget = Budget::to_prepare(options.generate.cancel.as_ref());
        let rendered = renderer.render(&Vec::from_iter(messages), &budget, MOST_COUNTED)?;
        Ok(rendered.tokens.len())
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
        self.renderer = Renderer::new(self.model(), &options)?;
        self.options = options;
        Ok(())
    }

    /// Sets the system prompt, in place of any that the history starts with.
    pub fn set_system(&mut self, text: impl Into<String>) {
        let replaced = self
            .history
            .messages
            .iter()
            .take_while(|message| message.role == Role::System)
            .count();
        self.messages_mut()
            .splice(..replaced, [Message::system(text)]);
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

    /// Adds a message, such as a tool's result, without asking for a reply.
    pub fn push(&mut self, message: Message) {
        self.history.messages.push(message);
    }

    /// Adds the user's message, and starts the reply.
    ///
    /// The reply joins the history when it is dropped, as far as it had come. If it cannot start,
    /// the history is left as it was.
    pub fn send(&mut self, text: &str) -> Result<Reply<'_>> {
        self.send_with(text, &self.options.generate.clone())
    }

    /// Like [`send`](Self::send), with other settings for this reply.
    pub fn send_with(&mut self, text: &str, options: &GenerateOptions) -> Result<Reply<'_>> {
        self.start(Some(Message::user(text)), options)
    }

    /// Starts a reply to the history as it stands.
    pub fn reply(&mut self) -> Result<Reply<'_>> {
        self.reply_with(&self.options.generate.clone())
    }

    /// Like [`reply`](Self::reply), with other settings for this reply.
    pub fn reply_with(&mut self, options: &GenerateOptions) -> Result<Reply<'_>> {
        self.start(None, options)
    }

    /// The tokens of a prompt that showed the whole history.
    pub fn count_tokens(&self) -> Result<usize> {
        self.model()
            .count_tokens(&self.history.messages, &self.options)
    }

    pub(super) fn start(
        &mut self,
        message: Option<Message>,
        options: &GenerateOptions,
    ) -> Result<Reply<'_>> {
        let (limit, session) = (self.model().context_size(), &mut self.session);
        let template = (&self.renderer, &self.options);
        let reply = (self.history)
            .start_reply(message, template, options, limit, |job| session.start(job))?;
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
        saved.write(path.as_ref(), &self.model().weights().identity)
    }

    /// Replaces the history with a saved one.
    ///
    /// The messages open with any model and any later release. The saved memory is used if it is
    /// intact and from the same model file, settings and build; otherwise the next turn recomputes it.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let saved = SavedChat::read(path.as_ref(), &self.model().weights().identity)?;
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

//! A generation in progress.

use std::collections::VecDeque;
use std::fmt;

use super::{Batcher, JobUpdate, OutputProcessor, PreparedJob};
use crate::model::Held;
use crate::{Cancel, Error, Event, Message, Model, Output, Result};

/// Where a reply's events come from. Dropping it stops the job.
pub(crate) trait EventSource: Send {
    /// Blocks until there is one.
    fn next(&mut self) -> Option<Result<Event>>;

    /// The reply as far as it has come.
    fn so_far(&self) -> Message;

    /// Call after the last event.
    fn finish(&mut self) -> Result<Output>;
}

/// Runs a batcher's one slot on the reading thread.
struct InlineBatcher {
    batcher: Held<Batcher>,
    /// A parser keeps the weights too.
    reader: Held<OutputProcessor>,
    ready: VecDeque<JobUpdate>,
    /// What has been given out, which is all that is left once the model is unloaded.
    read: Message,
    has_ended: bool,
    /// The weights last as long as a reply, and so must the means to unload them.
    _model: Model,
}

impl InlineBatcher {
    fn next_event(&mut self) -> Result<Option<Event>> {
        while self.reader.with(|reader| Ok(reader.needs_update()))? {
            let mut is_idle = false;
            while self.ready.is_empty() && !is_idle {
                is_idle = self.batcher.with(|batcher| {
                    let updates = (!batcher.is_idle()).then(|| batcher.step());
                    let is_idle = updates.is_none();
                    (self.ready).extend(updates.into_iter().flatten().map(|(_, update)| update));
                    Ok(is_idle)
                })?;
            }
            self.reader.with(|reader| {
                reader.absorb(self.ready.pop_front());
                Ok(())
            })?;
        }
        self.reader.with(|reader| reader.next_event().transpose())
    }
}

impl EventSource for InlineBatcher {
    fn next(&mut self) -> Option<Result<Event>> {
        let event = (!self.has_ended).then(|| self.next_event().transpose())?;
        match &event {
            Some(Ok(event)) => event.add_to(&mut self.read),
            Some(Err(Error::Unloaded)) => self.has_ended = true,
            Some(Err(_)) | None => {}
        }
        event
    }

    fn so_far(&self) -> Message {
        let generated = self.reader.with(|reader| Ok(reader.output().into()));
        generated.unwrap_or_else(|_| self.read.clone())
    }

    fn finish(&mut self) -> Result<Output> {
        self.reader.with(|reader| reader.finish())
    }
}

/// A generation in progress: an iterator over the pieces of the answer, each of whole characters.
///
/// [`events`](Self::events) also shows reasoning and tool calls, and [`finish`](Self::finish) gives
/// everything at once. Dropping it stops the generation.
#[must_use = "nothing is generated until the reply is read"]
pub struct Reply<'a> {
    events: Box<dyn EventSource + 'a>,
    /// The chat history that gets this reply, as far as it came, when it is dropped.
    history: Option<&'a mut Vec<Message>>,
    /// It goes on the end of the history's last message.
    continues: bool,
    cancel: Cancel,
}

impl<'a> Reply<'a> {
    /// `cancel` stops `events`.
    pub(crate) fn new(events: impl EventSource + 'a, cancel: Cancel) -> Self {
        Self {
            events: Box::new(events),
            history: None,
            continues: false,
            cancel,
        }
    }

    pub(crate) fn start(
        model: &Model,
        batcher: Held<Batcher>,
        prepared: PreparedJob,
    ) -> Result<Self> {
        let PreparedJob { job, reader } = prepared;
        let cancel = job.cancel_handle().clone();
        batcher.with(|batcher| batcher.start(0, job))?;
        let events = InlineBatcher {
            batcher,
            reader: model.hold(reader)?,
            ready: VecDeque::new(),
            read: Message::assistant(""),
            has_ended: false,
            _model: model.clone(),
        };
        Ok(Self::new(events, cancel))
    }

    /// A flag that stops this reply alone, from any thread, as [`GenerateOptions::cancel`](crate::GenerateOptions::cancel) would.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    pub(crate) fn recorded_in(mut self, history: &'a mut Vec<Message>, continues: bool) -> Self {
        (self.history, self.continues) = (Some(history), continues);
        self
    }

    /// Everything that happens in the reply, in order.
    ///
    /// ```
    /// # use llama_hip::Event;
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// # let mut chat = model.chat()?;
    /// for event in chat.send("Is 91 prime?")?.events() {
    ///     match event? {
    ///         Event::Reasoning(text) => eprint!("{text}"),
    ///         Event::Text(text) => print!("{text}"),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn events(&mut self) -> impl Iterator<Item = Result<Event>> + Send {
        std::iter::from_fn(|| self.events.next())
    }

    /// Generates the rest, and gives the whole output, including what was already read.
    pub fn finish(mut self) -> Result<Output> {
        self.events().try_for_each(|event| event.map(drop))?;
        self.events.finish()
    }
}

impl Iterator for Reply<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.events().find_map(|event| match event {
            Ok(Event::Text(text)) => Some(Ok(text)),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        })
    }
}

impl std::iter::FusedIterator for Reply<'_> {}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        if let Some(history) = &mut self.history {
            record(history, self.events.so_far(), self.continues);
        }
    }
}

/// Adds a reply to a history, or to its last message if it `continues` that.
pub(crate) fn record(history: &mut Vec<Message>, reply: Message, continues: bool) {
    match history.last_mut().filter(|_| continues) {
        Some(last) => {
            last.reasoning += &reply.reasoning;
            last.content += &reply.content;
            last.tool_calls.extend(reply.tool_calls);
        }
        None => history.push(reply),
    }
}

impl fmt::Debug for Reply<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Reply")
            .field("text", &self.events.so_far().content)
            .finish_non_exhaustive()
    }
}

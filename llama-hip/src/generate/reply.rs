//! A generation in progress.

use std::borrow::BorrowMut;
use std::collections::VecDeque;
use std::fmt;

use super::{Batcher, JobUpdate, OutputProcessor, PreparedJob};
use crate::{Event, Message, Output, Result};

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
struct InlineBatcher<B> {
    batcher: B,
    ready: VecDeque<JobUpdate>,
    reader: OutputProcessor,
}

impl<B: BorrowMut<Batcher> + Send> EventSource for InlineBatcher<B> {
    fn next(&mut self) -> Option<Result<Event>> {
        let batcher = self.batcher.borrow_mut();
        while self.reader.needs_update() {
            while self.ready.is_empty() && !batcher.is_idle() {
                self.ready
                    .extend(batcher.step().into_iter().map(|(_, update)| update));
            }
            self.reader.absorb(self.ready.pop_front());
        }
        self.reader.next_event()
    }

    fn so_far(&self) -> Message {
        self.reader.output().into()
    }

    fn finish(&mut self) -> Result<Output> {
        self.reader.finish()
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
}

impl<'a> Reply<'a> {
    pub(crate) fn new(events: impl EventSource + 'a) -> Self {
        Self {
            events: Box::new(events),
            history: None,
            continues: false,
        }
    }

    pub(crate) fn start(
        mut batcher: impl BorrowMut<Batcher> + Send + 'a,
        prepared: PreparedJob,
    ) -> Result<Self> {
        batcher.borrow_mut().start(0, prepared.job)?;
        Ok(Self::new(InlineBatcher {
            batcher,
            ready: VecDeque::new(),
            reader: prepared.reader,
        }))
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

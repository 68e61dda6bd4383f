//! The reply to an engine's request.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use flume::r#async::RecvStream;
use futures_core::{FusedStream, Stream};

use super::relay::Relay;
use super::thread::{EngineThread, Place};
use crate::background::CancelOnDrop;
use crate::generate::{EventSource, PreparedJob};
use crate::native::Teardown;
use crate::{Error, Event, Message, Output, Reply, Result};

/// The reply to a request, for any async runtime; [`blocking`](Self::blocking) serves a thread.
///
/// Await it for the whole [`Output`], or read it as a [`Stream`] of events, which ends with
/// [`Event::Done`] or with an error. Dropping it cancels the request.
///
/// ```
/// # use llama_hip::{ChatOptions, Engine, Event, Message};
/// use futures_util::TryStreamExt;
///
/// async fn answer(engine: &Engine, question: &str) -> llama_hip::Result<()> {
///     let mut response = engine.chat_async([Message::user(question)], &ChatOptions::new()).await?;
///     while let Some(event) = response.try_next().await? {
///         match event {
///             Event::Text(text) => print!("{text}"),
///             Event::Done(output) => println!("\n{} tokens", output.usage.generated_tokens),
///             _ => {}
///         }
///     }
///     Ok(())
/// }
/// ```
#[must_use = "dropping a response cancels its request"]
pub struct Response {
    events: flume::Receiver<Result<Event>>,
    stream: RecvStream<'static, Result<Event>>,
    queued: flume::Receiver<Infallible>,
    prompt_tokens: usize,
    /// What has been given out.
    read: Message,
    output: Option<Box<Output>>,
    has_ended: bool,
    on_end: Option<Box<dyn FnOnce(Message) + Send>>,
    /// Before the thread, which waits for its requests.
    _cancel: CancelOnDrop,
    thread: Arc<Teardown<EngineThread>>,
}

impl Response {
    /// Queues the job.
    pub(super) fn start(
        thread: &Arc<Teardown<EngineThread>>,
        place: Place,
        prepared: PreparedJob,
    ) -> Result<Self> {
        let PreparedJob { mut job, reader } = prepared;
        job.use_grammar_worker()?;
        let cancel = CancelOnDrop::new(job.cancel().clone());
        let prompt_tokens = job.sequence().len();
        let (relay, events) = Relay::new(reader);
        Ok(Self {
            stream: events.clone().into_stream(),
            events,
            queued: thread.submit(place, job, relay),
            prompt_tokens,
            read: Message::assistant(""),
            output: None,
            has_ended: false,
            on_end: None,
            _cancel: cancel,
            thread: Arc::clone(thread),
        })
    }

    /// Calls `report` with what has been read, when the reply ends or this is dropped.
    pub(super) fn on_end(&mut self, report: impl FnOnce(Message) + Send + 'static) {
        self.on_end = Some(Box::new(report));
    }

    /// The tokens of the whole input.
    pub fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    /// Ready once the request has left the engine's queue, and so before its first event.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<> {
        let closed = self.queued.clone().into_recv_async();
        async { _ = closed.await }
    }

    /// Takes note of an event on its way out. `None` is a channel that closed before the end.
    fn note(&mut self, event: Option<Result<Event>>) -> Result<Event> {
        let stopped = || Err(Error::internal("generation stopped unexpectedly"));
        let event = event.unwrap_or_else(stopped);
        match &event {
            Ok(Event::Text(text)) => self.read.content += text,
            Ok(Event::Reasoning(text)) => self.read.reasoning += text,
            Ok(Event::Done(output)) => {
                (self.read, self.output) = (Message::from(&**output), Some(output.clone()));
                self.end();
            }
            Ok(_) => {}
            Err(_) => self.end(),
        }
        event
    }

    fn end(&mut self) {
        self.has_ended = true;
        if let Some(report) = self.on_end.take() {
            report(self.read.clone());
        }
    }

    /// The next event, or `None` in the place of [`Event::Done`]. Dropping the future loses no event.
    pub async fn next_event(&mut self) -> Option<Result<Event>> {
        let event = poll_fn(|context| Pin::new(&mut *self).poll_next(context));
        event.await.filter(is_before_end)
    }

    /// Waits for the rest, and gives the whole output, including what was already read.
    pub async fn finish(mut self) -> Result<Output> {
        while self.next_event().await.transpose()?.is_some() {}
        EventSource::finish(&mut self)
    }

    /// The same reply, as an iterator that blocks.
    pub fn blocking(mut self) -> Reply<'static> {
        // A stream that was left waiting would take the next wake-up.
        self.stream = self.events.clone().into_stream();
        Reply::new(self)
    }
}

fn is_before_end(event: &Result<Event>) -> bool {
    !matches!(event, Ok(Event::Done(_)))
}

impl EventSource for Response {
    fn next(&mut self) -> Option<Result<Event>> {
        let event = (!self.has_ended).then(|| self.events.recv().ok())?;
        Some(self.note(event)).filter(is_before_end)
    }

    fn so_far(&self) -> Message {
        self.read.clone()
    }

    fn finish(&mut self) -> Result<Output> {
        let output = self.output.take().map(|output| *output);
        output.ok_or_else(|| Error::internal("the reply has already ended with an error"))
    }
}

impl Stream for Response {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        self.thread.mark_async();
        let event = ready!(Pin::new(&mut self.stream).poll_next(context));
        Poll::Ready(Some(self.note(event)))
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        self.end();
    }
}

impl FusedStream for Response {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl IntoFuture for Response {
    type Output = Result<Output>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Output>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Response")
            .field("text", &self.read.content)
            .finish_non_exhaustive()
    }
}

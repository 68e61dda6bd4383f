//! The reply to an engine's request.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};

use super::executor::{Executor, Prepared, Submitted};
use crate::background::{CancelOnDrop, block_on};
use crate::generate::EventSource;
use crate::{Cancel, Error, Event, Message, Model, Output, Reply, Result};

/// Gives the next event, or `None` for a channel that closed before the end.
type Events = Box<dyn FnMut(&mut Context<'_>) -> Poll<Option<Result<Event>>> + Send>;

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
    /// `None` once they have ended.
    events: Option<Events>,
    /// `None` for a tool loop, whose requests come and go.
    queued: Option<flume::Receiver<Infallible>>,
    pub(crate) prepared: Prepared,
    /// What has been given out.
    read: Message,
    output: Option<Box<Output>>,
    on_end: Option<Box<dyn FnOnce(Message) + Send>>,
    is_async: bool,
    /// Before the executor, which waits for the running batch.
    cancel: CancelOnDrop,
    model: Model,
    _executor: Arc<dyn Executor>,
}

impl Response {
    pub(super) fn new(
        events: Events,
        cancel: Cancel,
        model: &Model,
        executor: &Arc<dyn Executor>,
    ) -> Self {
        Self {
            events: Some(events),
            queued: None,
            prepared: Prepared::default(),
            read: Message::assistant(""),
            output: None,
            on_end: None,
            is_async: false,
            cancel: CancelOnDrop::new(cancel),
            model: model.clone(),
            _executor: Arc::clone(executor),
        }
    }

    pub(super) fn of(
        request: Submitted,
        cancel: Cancel,
        model: &Model,
        executor: &Arc<dyn Executor>,
    ) -> Self {
        let mut stream = request.events.into_stream();
        let events: Events = Box::new(move |context| Pin::new(&mut stream).poll_next(context));
        let mut response = Self::new(events, cancel, model, executor);
        (response.queued, response.prepared) = (Some(request.queued), request.prepared);
        response
    }

    /// Calls `report` with what has been read, when the reply ends or this is dropped.
    pub(super) fn on_end(&mut self, report: impl FnOnce(Message) + Send + 'static) {
        self.on_end = Some(Box::new(report));
    }

    /// The tokens of the whole input. In a tool loop, that is the input of the last reply that has made progress.
    pub fn prompt_tokens(&self) -> usize {
        self.prepared.prompt_tokens
    }

    /// Ready once the request has left the engine's queue, and so before its first event. A tool loop's is ready at once.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<> {
        let closed = self.queued.clone().map(flume::Receiver::into_recv_async);
        async {
            if let Some(closed) = closed {
                _ = closed.await;
            }
        }
    }

    /// A flag that stops this reply alone, from any task or thread, as [`GenerateOptions::cancel`](crate::GenerateOptions::cancel) would.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.flag.clone()
    }

    /// Also takes note of the event on its way out.
    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        let Some(events) = &mut self.events else {
            return Poll::Ready(None);
        };
        let event = ready!(events(context)).unwrap_or_else(|| match self.model.is_loaded() {
            true => Err(Error::internal("generation stopped unexpectedly")),
            false => Err(Error::Unloaded),
        });
        match &event {
            Ok(Event::Done(output)) => {
                (self.read, self.output) = (Message::from(&**output), Some(output.clone()));
                self.end();
            }
            Ok(Event::Prefill { total, .. }) => self.prepared.prompt_tokens = *total,
            Ok(event) => event.add_to(&mut self.read),
            Err(_) => self.end(),
        }
        Poll::Ready(Some(event))
    }

    fn end(&mut self) {
        self.events = None;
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
    pub fn blocking(self) -> Reply<'static> {
        let cancel = self.cancel_handle();
        Reply::new(self, cancel)
    }
}

fn is_before_end(event: &Result<Event>) -> bool {
    !matches!(event, Ok(Event::Done(_)))
}

impl EventSource for Response {
    fn next(&mut self) -> Option<Result<Event>> {
        block_on(poll_fn(|context| self.poll_event(context))).filter(is_before_end)
    }

    fn so_far(&self) -> Message {
        self.read.clone()
    }

    fn finish(&mut self) -> Result<Output> {
        let output = self.output.take().map(|output| *output);
        output.ok_or_else(Error::already_failed)
    }
}

impl Stream for Response {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if !std::mem::replace(&mut self.is_async, true) {
            self.model.mark_async();
        }
        self.poll_event(context)
    }
}

impl Drop for Response {
    fn drop(&mut self) {
        self.end();
    }
}

impl FusedStream for Response {
    fn is_terminated(&self) -> bool {
        self.events.is_none()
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

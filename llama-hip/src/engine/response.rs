//! The reply to an engine's request.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flume::r#async::RecvStream;
use futures_core::{FusedStream, Stream};

use super::worker::Subscription;
use crate::generate::{Reader, Update};
use crate::{Event, Output, Reply, Result};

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
    updates: RecvStream<'static, Update>,
    subscription: Subscription,
    pub(super) reader: Reader,
    has_ended: bool,
}

impl Response {
    pub(super) fn new(subscription: Subscription, reader: Reader) -> Self {
        Self {
            updates: subscription.updates.clone().into_stream(),
            subscription,
            reader,
            has_ended: false,
        }
    }

    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        while self.reader.needs_update() {
            let update = ready!(Pin::new(&mut self.updates).poll_next(context));
            self.reader.absorb(update);
        }
        Poll::Ready(self.reader.next_event())
    }

    /// The next event, or `None` in the place of [`Event::Done`]. Dropping the future loses no event.
    pub async fn next_event(&mut self) -> Option<Result<Event>> {
        poll_fn(|context| self.poll_event(context)).await
    }

    /// Waits for the rest, and gives the whole output, including what was already read.
    pub async fn finish(mut self) -> Result<Output> {
        while self.next_event().await.transpose()?.is_some() {}
        self.reader.finish()
    }

    /// The same reply, as an iterator that blocks.
    pub fn blocking(self) -> Reply<'static> {
        Reply::new(self.subscription, self.reader)
    }
}

impl Stream for Response {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let event = ready!(self.poll_event(context));
        self.has_ended = !matches!(event, Some(Ok(_)));
        let done = || self.reader.finish().map(Box::new).map(Event::Done);
        Poll::Ready(Some(event.unwrap_or_else(done)))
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
            .field("text", &self.reader.output().text)
            .finish_non_exhaustive()
    }
}

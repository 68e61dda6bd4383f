//! The reply to an engine's request.

use std::fmt;

use super::worker::Subscription;
use crate::generate::Reader;
use crate::{Event, Output, Reply, Result};

/// The reply to a request, for any async runtime; [`blocking`](Self::blocking) serves a thread.
///
/// Dropping it cancels the request.
///
/// ```
/// # use llama_hip::{ChatOptions, Engine, Event, Message};
/// async fn answer(engine: &Engine, question: &str) -> llama_hip::Result<()> {
///     let mut response = engine.chat(&[Message::user(question)], &ChatOptions::new())?;
///     while let Some(event) = response.next_event().await {
///         if let Event::Text(text) = event? {
///             print!("{text}");
///         }
///     }
///     Ok(())
/// }
/// ```
#[must_use = "dropping a response cancels its request"]
pub struct Response {
    subscription: Subscription,
    reader: Reader,
}

impl Response {
    pub(super) fn new(subscription: Subscription, reader: Reader) -> Self {
        Self {
            subscription,
            reader,
        }
    }

    /// The next event, or `None` at the end. Dropping the future loses no event.
    pub async fn next_event(&mut self) -> Option<Result<Event>> {
        while self.reader.needs_update() {
            let update = self.subscription.updates.recv_async().await;
            self.reader.absorb(update.ok());
        }
        self.reader.next_event()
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

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Response")
            .field("text", &self.reader.output().text)
            .finish_non_exhaustive()
    }
}

//! The events that a future emits while it runs, one at a time.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use crate::lock::lock;
use crate::{Event, Output, Result};

#[derive(Clone, Default)]
pub(crate) struct Emitter(Arc<Mutex<Option<Event>>>);

impl Emitter {
    /// Ready once the event is taken, so nothing goes on behind its reader's back.
    pub(crate) async fn emit(&self, event: Event) {
        *lock(&self.0) = Some(event);
        // The stream polls again after it has given the event out, so this needs no waker.
        poll_fn(|_| {
            lock(&self.0)
                .as_ref()
                .map_or(Poll::Ready(()), |_| Poll::Pending)
        })
        .await;
    }
}

/// It ends with [`Event::Done`] or with an error, and must not be polled after that.
pub(crate) struct EventStream<'a> {
    running: Pin<Box<dyn Future<Output = Result<Output>> + Send + 'a>>,
    emitter: Emitter,
}

impl<'a> EventStream<'a> {
    pub(super) fn new<F>(run: impl FnOnce(Emitter) -> F) -> Self
    where
        F: Future<Output = Result<Output>> + Send + 'a,
    {
        let emitter = Emitter::default();
        Self {
            running: Box::pin(run(emitter.clone())),
            emitter,
        }
    }

    pub(crate) fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Result<Event>> {
        match self.running.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(output.map(Box::new).map(Event::Done)),
            Poll::Pending => lock(&self.emitter.0)
                .take()
                .map(Ok)
                .map_or(Poll::Pending, Poll::Ready),
        }
    }
}

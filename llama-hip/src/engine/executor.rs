//! What runs an engine's requests: a thread of this process, or a worker.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use crate::chat::History;
use crate::{Cancel, ChatOptions, Error, Event, GenerateOptions, Prompt, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) input: Input,
    /// These hold, and not any in the input.
    pub(crate) options: GenerateOptions,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Prompt(Prompt<'static>),
    Chat(History, Box<ChatOptions>),
}

/// A request that is in the queue.
pub(crate) struct Submitted {
    /// The last is [`Event::Done`], or an error.
    pub(crate) events: flume::Receiver<Result<Event>>,
    /// It closes when the request leaves the queue.
    pub(crate) queued: flume::Receiver<Infallible>,
    pub(crate) prepared: Prepared,
}

/// What became of a request's input.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Prepared {
    pub(crate) prompt_tokens: usize,
    /// As in a [`History`].
    pub(crate) first_shown: usize,
}

pub(crate) trait Executor: Send + Sync {
    /// Blocks while the input is prepared. `cancel` is the task's flag.
    fn submit(&self, task: Task, cancel: &Cancel, place: Place) -> Result<Submitted>;

    fn is_running(&self) -> bool;

    #[cfg(feature = "worker")]
    fn process_id(&self) -> Option<u32> {
        None
    }
}

/// An engine's places for running and waiting requests.
#[derive(Clone)]
pub(super) struct Places {
    taken: Arc<AtomicUsize>,
    limit: usize,
}

/// One of those, given back on drop. That must come before the request's last event, so that whoever sees the end finds it free.
pub(crate) struct Place(Arc<AtomicUsize>);

impl Places {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            taken: Arc::default(),
            limit,
        }
    }

    pub(super) fn reserve(&self) -> Result<Place> {
        self.taken
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |taken| {
                (taken < self.limit).then(|| taken + 1)
            })
            .map(|_| Place(Arc::clone(&self.taken)))
            .map_err(|_| Error::QueueFull { limit: self.limit })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

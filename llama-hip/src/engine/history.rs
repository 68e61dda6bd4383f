//! A conversation's messages, and the right to add the next ones.

use std::sync::{Arc, Mutex};

use crate::background::lock;
use crate::{Error, Message, Result};

#[derive(Default)]
pub(super) struct History {
    pub(super) messages: Vec<Message>,
    /// Turns before this message no longer fit the context.
    pub(super) first_shown: usize,
    /// While there is a [`Writer`]: what was pushed meanwhile, which follows all that it adds.
    pushed: Option<Vec<Message>>,
    /// How often the messages were replaced.
    edition: u64,
}

impl History {
    pub(super) fn all(&self) -> Vec<Message> {
        [
            &self.messages[..],
            self.pushed.as_deref().unwrap_or_default(),
        ]
        .concat()
    }

    pub(super) fn push(&mut self, message: Message) {
        (self.pushed.as_mut().unwrap_or(&mut self.messages)).push(message);
    }

    /// A writer of the old messages can do nothing to these.
    pub(super) fn replace(&mut self, messages: Vec<Message>) {
        *self = Self {
            messages,
            edition: self.edition + 1,
            ..Self::default()
        };
    }
}

/// The sole right to add to a history, for one reply or for a whole tool loop.
pub(super) struct Writer {
    history: Arc<Mutex<History>>,
    edition: u64,
}

impl Writer {
    pub(super) fn acquire(history: &Arc<Mutex<History>>) -> Result<Arc<Self>> {
        let mut locked = lock(history);
        if locked.pushed.is_some() {
            return Err(Error::invalid(
                "the conversation",
                "its last reply is still running",
                "read that to its end, or drop it",
            ));
        }
        locked.pushed = Some(Vec::new());
        Ok(Arc::new(Self {
            history: Arc::clone(history),
            edition: locked.edition,
        }))
    }

    /// `None` once the messages have been replaced.
    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut History) -> T) -> Option<T> {
        let mut history = lock(&self.history);
        (history.edition == self.edition).then(|| edit(&mut history))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.edit(|history| {
            let pushed = history.pushed.take();
            history.messages.extend(pushed.unwrap_or_default());
        });
    }
}

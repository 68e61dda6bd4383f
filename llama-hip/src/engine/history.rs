//! The history that a conversation's clones share, and the right to add to it.

use std::sync::{Arc, Mutex};

use crate::background::lock;
use crate::chat::History;
use crate::{Error, Message, Result};

#[derive(Default)]
pub(super) struct SharedHistory {
    history: History,
    /// While there is a [`Writer`]: what was pushed meanwhile, which follows all that it adds.
    pushed: Option<Vec<Message>>,
    /// How often the messages were replaced.
    edition: u64,
}

impl SharedHistory {
    pub(super) fn all(&self) -> Vec<Message> {
        [
            &self.history.messages[..],
            self.pushed.as_deref().unwrap_or_default(),
        ]
        .concat()
    }

    pub(super) fn push(&mut self, message: Message) {
        (self.pushed.as_mut().unwrap_or(&mut self.history.messages)).push(message);
    }

    /// A writer of the old messages can do nothing to these.
    pub(super) fn replace(&mut self, messages: Vec<Message>) {
        *self = Self {
            history: History::new(messages),
            edition: self.edition + 1,
            ..Self::default()
        };
    }
}

/// The sole right to add to a history, for one reply or for a whole tool loop.
pub(super) struct Writer {
    history: Arc<Mutex<SharedHistory>>,
    edition: u64,
}

impl Writer {
    pub(super) fn acquire(history: &Arc<Mutex<SharedHistory>>) -> Result<Arc<Self>> {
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
        let mut shared = lock(&self.history);
        (shared.edition == self.edition).then(|| edit(&mut shared.history))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut shared = lock(&self.history);
        if shared.edition == self.edition {
            let pushed = shared.pushed.take();
            shared.history.messages.extend(pushed.unwrap_or_default());
        }
    }
}

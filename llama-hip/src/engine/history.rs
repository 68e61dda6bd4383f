//! The history that a conversation's clones share, and the right to add to it.

use std::sync::{Arc, Mutex};

use crate::chat::History;
use crate::lock::lock;
use crate::{Error, Message, Result};

#[derive(Default)]
pub(super) struct SharedHistory {
    history: History,
    /// While there is a [`Writer`]: what was pushed meanwhile, which follows all that it adds.
    pushed: Option<Vec<Message>>,
    /// And the system prompt that was set meanwhile.
    system: Option<String>,
    /// How often the messages were replaced.
    edition: u64,
}

impl SharedHistory {
    /// With what waits for the writer.
    pub(super) fn all(&self) -> History {
        let mut all = self.history.clone();
        all.messages.extend(self.pushed.iter().flatten().cloned());
        (self.system.iter()).for_each(|text| all.set_system(text.clone()));
        all
    }

    pub(super) fn push(&mut self, message: Message) {
        (self.pushed.as_mut().unwrap_or(&mut self.history.messages)).push(message);
    }

    pub(super) fn set_system(&mut self, text: String) {
        match self.pushed {
            Some(_) => self.system = Some(text),
            None => self.history.set_system(text),
        }
    }

    /// A writer of the old messages can do nothing to these.
    pub(super) fn replace(&mut self, history: History) {
        *self = Self {
            history,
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
            if let Some(text) = shared.system.take() {
                shared.history.set_system(text);
            }
        }
    }
}

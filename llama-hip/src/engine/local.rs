//! Running requests on a thread of this process.

use super::executor::{Executor, Input, Place, Prepared, Submitted, Task};
use super::relay::Relay;
use super::thread::EngineThread;
use crate::generate::PreparedJob;
use crate::model::Held;
use crate::native::Teardown;
use crate::{Cancel, Model, Result};

pub(super) struct LocalExecutor {
    pub(super) thread: Held<Teardown<EngineThread>>,
    pub(super) model: Model,
    pub(super) context_size: usize,
}

impl Executor for LocalExecutor {
    fn submit(&self, Task { input, options }: Task, _: &Cancel, place: Place) -> Result<Submitted> {
        let (model, limit) = (self.model.local()?, self.context_size);
        let (PreparedJob { mut job, reader }, first_shown) = match input {
            Input::Prompt(prompt) => (prompt.prepare(&model, &options, limit)?, 0),
            Input::Chat(mut history, chat) => (
                history.prepare_reply((&model, &chat), &options, limit)?,
                history.first_shown,
            ),
        };
        job.use_grammar_worker()?;
        let (relay, events) = Relay::new(reader);
        Ok(Submitted {
            events,
            prepared: Prepared {
                prompt_tokens: job.sequence().len(),
                first_shown,
            },
            queued: self
                .thread
                .with(|thread| Ok(thread.submit(place, job, relay)))?,
        })
    }

    fn is_running(&self) -> bool {
        (self.thread.with(|thread| Ok(thread.is_running()))).unwrap_or(false)
    }
}

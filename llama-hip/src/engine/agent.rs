//! Typed answers in a conversation, and the loop that runs its tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::history::Writer;
use crate::background::SerialExecutor;
use crate::chat::{Agent, Pending, run_tools};
use crate::{Cancel, Conversation, GenerateOptions, Message, Output, Result};

impl Conversation {
    /// As [`Chat::ask`](crate::Chat::ask).
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        question: impl Into<Message>,
    ) -> Result<T> {
        let (question, options) = self.options.asking::<T>(question.into())?;
        self.send_with(question, &options).await?.await?.parse()
    }

    /// As [`Chat::run`](crate::Chat::run). The review, and a function that is not async, run on another thread.
    ///
    /// The conversation is busy until this ends. If it is dropped, each call that has no result yet
    /// gets one that says so.
    pub async fn run(&self, message: impl Into<Message>) -> Result<Output> {
        let writer = Writer::acquire(&self.history)?;
        run_tools(
            &mut Locked(self.clone(), writer),
            &self.options,
            message.into(),
        )
        .await
    }
}

/// A conversation, with the right to add to it for the whole loop.
struct Locked(Conversation, Arc<Writer>);

impl Agent for Locked {
    fn reply<'a>(
        &'a mut self,
        message: Option<Message>,
        options: &'a GenerateOptions,
    ) -> Pending<'a, Output> {
        Box::pin(async move {
            self.0
                .start(Arc::clone(&self.1), message, options)
                .await?
                .await
        })
    }

    fn push(&mut self, result: Message) {
        self.1.edit(|history| history.messages.push(result));
    }

    fn run_blocking<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<'static, T> {
        Box::pin(SerialExecutor::default().run(Cancel::new(), || Ok(work())))
    }

    fn is_replaced(&self) -> bool {
        self.1.edit(|_| ()).is_none()
    }
}

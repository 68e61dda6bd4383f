//! Typed answers in a conversation, and the loop that runs its tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::history::Writer;
use crate::background::SerialExecutor;
use crate::chat::{Agent, Edit, Emitter, Pending, tool_loop};
use crate::{Cancel, Conversation, GenerateOptions, Message, Output, Response, Result};

impl Conversation {
    /// As [`Chat::ask`](crate::Chat::ask).
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        question: impl Into<Message>,
    ) -> Result<T> {
        self.ask_streaming::<T>(question)?.await?.parse()
    }

    /// As [`Chat::ask_streaming`](crate::Chat::ask_streaming).
    pub fn ask_streaming<T: JsonSchema>(&self, question: impl Into<Message>) -> Result<Response> {
        let (question, options) = self.options.asking::<T>(question.into())?;
        self.start_loop(question, &options)
    }

    /// As [`Chat::run`](crate::Chat::run). A review or a function that is not async runs on another thread.
    ///
    /// The conversation is busy until this ends. If it is dropped, each call that has no result yet
    /// gets one that says so.
    pub async fn run(&self, message: impl Into<Message>) -> Result<Output> {
        self.run_streaming(message)?.await
    }

    /// As [`Chat::run_streaming`](crate::Chat::run_streaming). Only the last reply ends with [`Event::Done`](crate::Event::Done).
    pub fn run_streaming(&self, message: impl Into<Message>) -> Result<Response> {
        self.start_loop(message.into(), &self.options.generate)
    }

    fn start_loop(&self, message: Message, generate: &GenerateOptions) -> Result<Response> {
        let agent = Locked(self.clone(), Writer::acquire(&self.history)?);
        let (mut events, cancel) = tool_loop(agent, Arc::clone(&self.options), (message, generate));
        Ok(Response::new(
            Box::new(move |context| events.poll_event(context).map(Some)),
            cancel,
            self.model(),
            &self.engine.executor,
        ))
    }
}

/// A conversation, with the right to add to it for the whole loop.
struct Locked(Conversation, Arc<Writer>);

impl Agent for Locked {
    fn reply<'a>(
        &'a mut self,
        edit: Edit,
        options: &'a GenerateOptions,
        events: &'a Emitter,
    ) -> Pending<'a, Output> {
        Box::pin(async move {
            let mut response = self.0.start(Arc::clone(&self.1), edit, options).await?;
            while let Some(event) = response.next_event().await {
                events.emit(event?).await;
            }
            response.await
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

//! Typed answers in a conversation, and the loop that runs its tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Conversation;
use super::history::Writer;
use crate::background::Lane;
use crate::chat::{Function, OpenCalls, interrupted};
use crate::{Cancel, Message, Output, Result, ToolCall};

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
        let (options, writer) = (&self.options, Writer::acquire(&self.history)?);
        let started = self.start(Arc::clone(&writer), Some(message.into()), &options.generate);
        let mut output = started.await?.await?;
        for steps in 1.. {
            let due = options.functions.due(&output);
            if due.is_empty() {
                break;
            }
            let is_replaced = || writer.edit(|_| ()).is_none();
            let is_cancelled = || options.is_cancelled(&output) || is_replaced();
            let mut calls = OpenCalls::new(&output, |result| {
                writer.edit(|history| history.messages.push(result));
            });
            for (call, function) in due.into_iter().take_while(|_| !is_cancelled()) {
                match self.review(call).await? {
                    Some(refusal) => calls.answer(refusal),
                    None if is_cancelled() => break,
                    None => calls.answer(call_function(function, call).await?),
                }
            }
            drop(calls);
            if is_cancelled() {
                return Ok(interrupted(output));
            }
            options.functions.check_steps(steps)?;
            let next = options.after_results();
            output = self.start(Arc::clone(&writer), None, &next).await?.await?;
        }
        Ok(output)
    }

    /// What the model is told, if the call is refused.
    async fn review(&self, call: &ToolCall) -> Result<Option<String>> {
        let (options, call) = (Arc::clone(&self.options), call.clone());
        let review = move || Ok(options.functions.refusal(&call));
        Lane::default().run(Cancel::new(), review).await
    }
}

async fn call_function(function: &Function, call: &ToolCall) -> Result<String> {
    match function {
        Function::Async(function) => Ok(function(call).await),
        Function::Blocking(function) => {
            let (function, call) = (Arc::clone(function), call.clone());
            let work = move || Ok(function(&call));
            Lane::default().run(Cancel::new(), work).await
        }
    }
}

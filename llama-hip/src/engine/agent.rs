//! Typed answers in a conversation, and the loop that runs its tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Conversation;
use crate::background::Lane;
use crate::chat::Function;
use crate::{Cancel, Message, Output, Result, ToolCall};

impl Conversation {
    /// As [`Chat::ask`](crate::Chat::ask).
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        question: impl Into<Message>,
    ) -> Result<T> {
        let (question, options) = self.options.asking::<T>(question.into())?;
        self.start(Some(question), &options).await?.await?.parse()
    }

    /// As [`Chat::run`](crate::Chat::run). The review, and a function that is not async, run on another thread.
    pub async fn run(&self, message: impl Into<Message>) -> Result<Output> {
        let functions = &self.options.functions;
        let mut output = self.send(message).await?.await?;
        for steps in 1.. {
            let due = functions.due(&output);
            if due.is_empty() {
                break;
            }
            for (call, function) in due {
                let told = self.call(call, function).await?;
                self.push(Message::tool_result(&call.id, told));
            }
            functions.check_steps(steps)?;
            output = self
                .start(None, &self.options.after_results())
                .await?
                .await?;
        }
        Ok(output)
    }

    async fn call(&self, call: &ToolCall, function: &Function) -> Result<String> {
        let (options, its_call) = (Arc::clone(&self.options), call.clone());
        let review = move || Ok(options.functions.refusal(&its_call));
        match (Lane::default().run(Cancel::new(), review).await?, function) {
            (Some(refusal), _) => Ok(refusal),
            (None, Function::Async(function)) => Ok(function(call).await),
            (None, Function::Blocking(function)) => {
                let (function, call) = (Arc::clone(function), call.clone());
                Lane::default()
                    .run(Cancel::new(), move || Ok(function(&call)))
                    .await
            }
        }
    }
}

//! The loop that runs the functions that a model calls.

use std::pin::Pin;
use std::sync::Arc;

use super::functions::{Function, ToolResult, failure};
use crate::{
    Cancel, ChatOptions, FinishReason, GenerateOptions, Message, Output, Result, ToolCall,
    ToolChoice,
};

/// Boxed, since rustc cannot prove that the loop is `Send` with `async fn` in the trait.
pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// What the loop needs of a `Chat`, whose futures are always ready, or of a `Conversation`.
pub(crate) trait Agent: Send {
    /// Adds any `message` and the whole reply to the history.
    fn reply<'a>(
        &'a mut self,
        message: Option<Message>,
        options: &'a GenerateOptions,
    ) -> Pending<'a, Output>;

    fn push(&mut self, result: Message);

    /// Runs the caller's code, which may block.
    fn run_blocking<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<'static, T>;

    /// Whether someone else has replaced the history.
    fn is_replaced(&self) -> bool {
        false
    }
}

/// Gives the first reply that calls no function.
pub(crate) async fn run_tools<A: Agent>(
    agent: &mut A,
    options: &Arc<ChatOptions>,
    message: Message,
) -> Result<Output> {
    let mut output = agent.reply(Some(message), &options.generate).await?;
    let mut later = options.generate.clone();
    // If the reply to a result had to call a tool too, the loop could not end.
    if later.tool_choice == ToolChoice::Required {
        later.tool_choice = ToolChoice::Auto;
    }
    for steps in 1.. {
        let due = options.functions.due(&output);
        if due.is_empty() {
            break;
        }
        let is_cancelled = |agent: &A| {
            output.finish_reason == FinishReason::Cancelled
                || later.cancel.as_ref().is_some_and(Cancel::is_cancelled)
                || agent.is_replaced()
        };
        let mut open = OpenCalls {
            calls: &output.tool_calls,
            agent: &mut *agent,
        };
        for (call, function) in due {
            if is_cancelled(open.agent) {
                break;
            }
            let (options, own) = (Arc::clone(options), call.clone());
            match A::run_blocking(move || options.functions.refusal(&own)).await? {
                Some(refusal) => open.answer(refusal),
                None if is_cancelled(open.agent) => break,
                None => open.answer(call_function::<A>(function, call).await?),
            }
        }
        drop(open);
        if is_cancelled(agent) {
            (output.tool_calls, output.finish_reason) = (Vec::new(), FinishReason::Cancelled);
            break;
        }
        options.functions.check_steps(steps)?;
        output = agent.reply(None, &later).await?;
    }
    Ok(output)
}

async fn call_function<A: Agent>(function: &Function, call: &ToolCall) -> Result<ToolResult> {
    match function {
        Function::Async(function) => Ok(function(call).await),
        Function::Blocking(function) => {
            let (function, call) = (Arc::clone(function), call.clone());
            A::run_blocking(move || function(&call)).await
        }
    }
}

/// A reply's calls that have no result yet. Those that are left when this is dropped get one that says
/// so, since a history cannot go on without.
struct OpenCalls<'a, A: Agent> {
    calls: &'a [ToolCall],
    agent: &'a mut A,
}

impl<A: Agent> OpenCalls<'_, A> {
    /// Gives the first of them its result.
    fn answer(&mut self, result: ToolResult) {
        if let Some(call) = self.calls.split_off_first() {
            self.agent.push(Message::tool_result(&call.id, result));
        }
    }
}

impl<A: Agent> Drop for OpenCalls<'_, A> {
    fn drop(&mut self) {
        while !self.calls.is_empty() {
            self.answer(failure("the call was cancelled, and has no result"));
        }
    }
}

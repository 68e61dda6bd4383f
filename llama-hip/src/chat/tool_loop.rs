//! The loop that runs the functions that a model calls.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use super::event_stream::{Emitter, EventStream};
use super::functions::{Function, Handler, ToolResult, failure};
use super::history::Edit;
use crate::{
    Cancel, ChatOptions, Event, FinishReason, GenerateOptions, Message, Output, Result, ToolCall,
    ToolChoice,
};

/// Boxed, since rustc cannot prove that the loop is `Send` with `async fn` in the trait.
pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// What the loop needs of a `Chat`, whose futures wait only for their reader, or of a `Conversation`.
pub(crate) trait Agent: Send {
    /// Edits the history, and adds the whole reply to it.
    fn reply<'a>(
        &'a mut self,
        edit: Edit,
        options: &'a GenerateOptions,
        events: &'a Emitter,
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

/// The events of each step, which end with the first reply that calls no function. The flag stops them.
pub(crate) fn tool_loop<'a>(
    mut agent: impl Agent + 'a,
    options: Arc<ChatOptions>,
    (message, generate): (Message, &GenerateOptions),
) -> (EventStream<'a>, Cancel) {
    let (generate, cancel) = generate.with_own_flag();
    let (generate, flag) = (generate.prefill_progress(true), cancel.clone());
    let run = |events| async move {
        let steps = Steps {
            options: &options,
            cancel: &cancel,
            events: &events,
        };
        steps.run(&mut agent, message, generate).await
    };
    (EventStream::new(run), flag)
}

struct Steps<'a> {
    options: &'a ChatOptions,
    cancel: &'a Cancel,
    events: &'a Emitter,
}

impl Steps<'_> {
    async fn run<A: Agent>(
        &self,
        agent: &mut A,
        message: Message,
        mut generate: GenerateOptions,
    ) -> Result<Output> {
        let mut output = agent
            .reply(Edit::Add(message), &generate, self.events)
            .await?;
        // If the reply to a result had to call a tool too, the loop could not end.
        if generate.tool_choice == ToolChoice::Required {
            generate.tool_choice = ToolChoice::Auto;
        }
        for steps in 1.. {
            let due = self.options.functions.due(&output);
            if due.is_empty() {
                break;
            }
            let mut open = OpenCalls {
                calls: &output.tool_calls,
                agent: &mut *agent,
            };
            for (call, function) in due {
                let Some(text) = self.result(open.agent, function, call).await? else {
                    break;
                };
                open.answer(text.clone());
                let call = call.clone();
                self.events.emit(Event::ToolResult { call, text }).await;
            }
            drop(open);
            if self.is_cancelled(agent) {
                (output.tool_calls, output.finish_reason) = (Vec::new(), FinishReason::Cancelled);
                break;
            }
            self.options.functions.check_steps(steps)?;
            output = agent.reply(Edit::Nothing, &generate, self.events).await?;
        }
        Ok(output)
    }

    fn is_cancelled(&self, agent: &impl Agent) -> bool {
        self.cancel.is_cancelled() || agent.is_replaced()
    }

    /// `None` if the loop is cancelled before the function starts. One that has started is awaited,
    /// since the history must tell what it did.
    async fn result<A: Agent>(
        &self,
        agent: &mut A,
        function: &Function,
        call: &ToolCall,
    ) -> Result<Option<ToolResult>> {
        if let Some(review) = &*self.options.functions.review
            && !self.is_cancelled(agent)
            && let Some(verdict) = self.unless_cancelled(handle::<A, _>(review, call)).await
            && let Err(reason) = verdict?
        {
            return Ok(Some(failure(format_args!(
                "the call was refused: {reason}"
            ))));
        }
        match self.is_cancelled(agent) {
            true => Ok(None),
            false => handle::<A, _>(function, call).await.map(Some),
        }
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut cancelled) = (pin!(work), pin!(self.cancel.cancelled()));
        poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => cancelled.as_mut().poll(context).map(|()| None),
        })
        .await
    }
}

async fn handle<A: Agent, T: Send + 'static>(handler: &Handler<T>, call: &ToolCall) -> Result<T> {
    match handler {
        Handler::Async(handler) => Ok(handler(call).await),
        Handler::Blocking(handler) => {
            let (handler, call) = (Arc::clone(handler), call.clone());
            A::run_blocking(move || handler(&call)).await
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

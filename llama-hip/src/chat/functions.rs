//! Tools that are Rust functions.

use std::fmt::{self, Display};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Output, Result, ToolCall};

const DEFAULT_STEPS: usize = 10;

/// What the model is told of a call.
pub(super) type ToolResult = String;
type Running<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Callback<T> = Arc<dyn Fn(&ToolCall) -> T + Send + Sync>;
pub(super) type Function = Handler<ToolResult>;
/// An `Err` is the reason to refuse the call.
pub(super) type Review = Handler<Result<(), String>>;

/// The caller's code for a call.
#[derive(Clone)]
pub(crate) enum Handler<T> {
    Blocking(Callback<T>),
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    Async(Callback<Running<T>>),
}

impl Function {
    pub(super) fn blocking<Arguments: DeserializeOwned, T: Serialize, E: Display>(
        function: impl Fn(Arguments) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        Self::Blocking(Arc::new(move |call| {
            arguments(call).map_or_else(failure, |arguments| to_result(function(arguments)))
        }))
    }

    #[cfg(feature = "engine")]
    pub(super) fn awaited<Arguments: DeserializeOwned, T: Serialize, E: Display, F>(
        function: impl Fn(Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        Self::Async(Arc::new(move |call| match arguments(call).map(&function) {
            Ok(running) => Box::pin(async { to_result(running.await) }),
            Err(error) => Box::pin(std::future::ready(failure(error))),
        }))
    }
}

fn arguments<Arguments: DeserializeOwned>(call: &ToolCall) -> Result<Arguments, String> {
    serde_json::from_str(&call.arguments).map_err(|error| format!("wrong arguments: {error}"))
}

fn to_result(outcome: Result<impl Serialize, impl Display>) -> ToolResult {
    match outcome.map(serde_json::to_value) {
        Ok(Ok(Value::String(text))) => text,
        Ok(Ok(value)) => value.to_string(),
        Ok(Err(error)) => failure(error),
        Err(error) => failure(error),
    }
}

pub(super) fn failure(error: impl Display) -> ToolResult {
    format!("Error: {error}")
}

/// Each is marked safe across a panic so that `ChatOptions` stays so; nothing here changes after it is built.
#[derive(Default)]
pub(crate) struct Functions {
    pub(super) by_name: AssertUnwindSafe<Vec<(String, Function)>>,
    pub(super) review: AssertUnwindSafe<Option<Review>>,
    pub(super) max_steps: Option<usize>,
}

impl Functions {
    /// Each call of a reply, with its function. Empty if the loop is over:
    /// there is no call, or one is for a tool that the caller runs.
    pub(crate) fn due<'a>(&'a self, output: &'a Output) -> Vec<(&'a ToolCall, &'a Function)> {
        let with_function = |call: &'a ToolCall| {
            let (_, function) = self.by_name.iter().rfind(|(name, _)| *name == call.name)?;
            Some((call, function))
        };
        let due: Option<_> = output.tool_calls.iter().map(with_function).collect();
        due.unwrap_or_default()
    }

    pub(super) fn needs_runtime(&self) -> bool {
        matches!(*self.review, Some(Handler::Async(_)))
            || (self.by_name.iter()).any(|(_, function)| matches!(function, Handler::Async(_)))
    }

    /// Fails if the model may not reply again after that many steps.
    pub(crate) fn check_steps(&self, steps: usize) -> Result<()> {
        let limit = self.max_steps.unwrap_or(DEFAULT_STEPS);
        (steps < limit)
            .then_some(())
            .ok_or(Error::TooManySteps { limit })
    }
}

impl Clone for Functions {
    fn clone(&self) -> Self {
        Self {
            by_name: AssertUnwindSafe(self.by_name.0.clone()),
            review: AssertUnwindSafe(self.review.0.clone()),
            max_steps: self.max_steps,
        }
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.by_name.iter().map(|(name, _)| name);
        formatter.debug_list().entries(names).finish()
    }
}

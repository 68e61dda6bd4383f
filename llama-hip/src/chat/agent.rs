//! Typed answers, and the loop that runs a chat's tools.

use std::fmt::Display;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::functions::{Function, OpenCalls, interrupted};
use crate::constraint::schema;
use crate::{
    Cancel, Chat, ChatOptions, Constraint, Error, FinishReason, GenerateOptions, Message, Output,
    Result, Tool, ToolCall, ToolChoice,
};

impl ChatOptions {
    /// Offers the model a Rust function as a tool, which [`Chat::run`] then calls.
    ///
    /// The doc comments of `Arguments` describe them to the model. It is told the result as text or
    /// JSON, or else the error, so that it can try another way.
    ///
    /// ```
    /// # use llama_hip::ChatOptions;
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().chat_template(tests::TOOL_TEMPLATE).file())?;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Division {
    ///     dividend: i32,
    ///     divisor: i32,
    /// }
    ///
    /// let divide = |Division { dividend, divisor }| dividend.checked_div(divisor).ok_or("no such number");
    /// let options = ChatOptions::new().function("divide", "Divides whole numbers", divide);
    /// # let options = options.generate(llama_hip::GenerateOptions::new().max_tokens(8));
    /// println!("{}", model.chat_with(options)?.run("What is 91 by 7?")?.text);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn function<Arguments: DeserializeOwned + JsonSchema, T: Serialize, E: Display>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Arguments) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        self.with_function(
            Tool::of::<Arguments>(name, description),
            Function::blocking(function),
        )
    }

    /// The same for an async function, which only a [`Conversation`](crate::Conversation) can call.
    #[cfg(feature = "engine")]
    pub fn async_function<Arguments: DeserializeOwned + JsonSchema, T: Serialize, E: Display, F>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.with_function(
            Tool::of::<Arguments>(name, description),
            Function::awaited(function),
        )
    }

    fn with_function(mut self, tool: Tool, function: Function) -> Self {
        self.functions
            .by_name
            .push((tool.name().to_owned(), function));
        self.tool(tool)
    }

    /// Shows `review` each call before its function runs. An `Err` refuses it, and tells the model why.
    pub fn review_calls(
        mut self,
        review: impl Fn(&ToolCall) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.review.0 = Some(Arc::new(review));
        self
    }

    /// The most replies in one [`run`](Chat::run), which then ends with [`Error::TooManySteps`]. The default is 10.
    pub fn max_steps(mut self, steps: usize) -> Self {
        self.functions.max_steps = Some(steps);
        self
    }

    /// Whether [`ask`](Chat::ask) adds the type's schema, with its doc comments, to the question. By
    /// default the model is held to the schema without seeing it.
    pub fn show_schema(mut self, shown: bool) -> Self {
        self.shows_schema = shown;
        self
    }

    /// The message that asks for a `T`, and the settings for its reply.
    pub(crate) fn asking<T: JsonSchema>(
        &self,
        mut question: Message,
    ) -> Result<(Message, GenerateOptions)> {
        if self.shows_schema {
            question.content +=
                &format!("\n\nAnswer in JSON, by this schema:\n{}", schema::of::<T>());
        }
        Ok((
            question,
            self.generate.clone().constraint(Constraint::of::<T>()?),
        ))
    }

    /// Whether the loop must stop at `reply`.
    pub(crate) fn is_cancelled(&self, reply: &Output) -> bool {
        reply.finish_reason == FinishReason::Cancelled
            || (self.generate.cancel.as_ref()).is_some_and(Cancel::is_cancelled)
    }

    /// The settings for a reply to tools' results. If it too had to call one, the loop could not end.
    pub(crate) fn after_results(&self) -> GenerateOptions {
        match self.generate.tool_choice {
            ToolChoice::Required => self.generate.clone().tool_choice(ToolChoice::Auto),
            _ => self.generate.clone(),
        }
    }
}

impl Chat {
    /// Sends `text`, and reads the reply as a `T`, to whose schema it is held.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Verdict {
    ///     spam: bool,
    ///     score: u8,
    /// }
    ///
    /// let verdict: Verdict = model.chat()?.ask("Is this spam? Score it. 'You won!'")?;
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn ask<T: DeserializeOwned + JsonSchema>(&mut self, text: &str) -> Result<T> {
        let (question, options) = self.options().asking::<T>(text.into())?;
        self.start(Some(question), &options)?.finish()?.parse()
    }

    /// Sends `message`, runs the [functions](ChatOptions::function) that the model calls, and gives
    /// its first reply that calls none. A reply that calls a tool with no function is given as it is.
    ///
    /// A [required](ToolChoice::Required) call is required only of the first reply. Once the
    /// [flag](GenerateOptions::cancel) is raised no function starts, and the output is a cancelled one.
    pub fn run(&mut self, message: impl Into<Message>) -> Result<Output> {
        let options = self.options().clone();
        let functions = &options.functions;
        if (functions.by_name.iter()).any(|(_, function)| matches!(function, Function::Async(_))) {
            let fix = "run it in an engine's conversation";
            return Err(Error::invalid(
                "a tool",
                "a chat cannot await its function",
                fix,
            ));
        }
        let mut output = self
            .start(Some(message.into()), &options.generate)?
            .finish()?;
        for steps in 1.. {
            let due = functions.due(&output);
            if due.is_empty() {
                break;
            }
            let is_cancelled = || options.is_cancelled(&output);
            let mut calls = OpenCalls::new(&output, |result| self.push(result));
            for (call, function) in due.into_iter().take_while(|_| !is_cancelled()) {
                match (functions.refusal(call), function) {
                    (Some(refusal), _) => calls.answer(refusal),
                    (None, Function::Blocking(function)) if !is_cancelled() => {
                        calls.answer(function(call))
                    }
                    (None, _) => break,
                }
            }
            drop(calls);
            if is_cancelled() {
                return Ok(interrupted(output));
            }
            functions.check_steps(steps)?;
            output = self.reply_with(&options.after_results())?.finish()?;
        }
        Ok(output)
    }
}

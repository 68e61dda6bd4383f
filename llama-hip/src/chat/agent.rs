//! Typed answers, and Rust functions as tools.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::functions::Function;
use super::tool_loop::{Agent, Pending, run_tools};
use crate::{
    Chat, ChatOptions, Constraint, Error, GenerateOptions, Message, Output, Result, Tool, ToolCall,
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
            question.content += &format!(
                "\n\nAnswer in JSON, by this schema:\n{}",
                llama_hip_schema::of::<T>()
            );
        }
        Ok((
            question,
            self.generate.clone().constraint(Constraint::of::<T>()?),
        ))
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
    /// A [required](crate::ToolChoice::Required) call is required only of the first reply. Once the
    /// [flag](GenerateOptions::cancel) is raised no function starts, and the output is a cancelled one.
    pub fn run(&mut self, message: impl Into<Message>) -> Result<Output> {
        let options = Arc::new(self.options().clone());
        let functions = &options.functions;
        if (functions.by_name.iter()).any(|(_, function)| matches!(function, Function::Async(_))) {
            let fix = "run it in an engine's conversation";
            return Err(Error::invalid(
                "a tool",
                "a chat cannot await its function",
                fix,
            ));
        }
        let running = pin!(run_tools(self, &options, message.into()));
        match running.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => Err(Error::internal("a chat's tool loop waited for a future")),
        }
    }
}

impl Agent for Chat {
    fn reply<'a>(
        &'a mut self,
        message: Option<Message>,
        options: &'a GenerateOptions,
    ) -> Pending<'a, Output> {
        Box::pin(async move { self.start(message, options)?.finish() })
    }

    fn push(&mut self, result: Message) {
        Chat::push(self, result);
    }

    fn run_blocking<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<'static, T> {
        Box::pin(async { Ok(work()) })
    }
}

//! Typed answers, and Rust functions as tools.

use std::fmt::Display;
use std::future::poll_fn;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::event_stream::{Emitter, EventStream};
use super::functions::{Function, Handler};
use super::history::Edit;
use super::tool_loop::{Agent, Pending, tool_loop};
use crate::background::block_on;
use crate::generate::EventSource;
use crate::{
    Chat, ChatOptions, Constraint, Error, Event, GenerateOptions, Message, Output, Reply, Result,
    Tool, ToolCall,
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
        self.tool_handler(Tool::of::<Arguments>(name, description), function)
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
        self.async_tool_handler(Tool::of::<Arguments>(name, description), function)
    }

    /// As [`function`](Self::function), for a tool whose schema is known only at run time. `Arguments` may be
    /// `serde_json::Value`, or a `Map`.
    pub fn tool_handler<Arguments: DeserializeOwned, T: Serialize, E: Display>(
        self,
        tool: Tool,
        handler: impl Fn(Arguments) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        self.with_function(tool, Function::blocking(handler))
    }

    /// The same for an async handler, such as one that asks an MCP server.
    #[cfg(feature = "engine")]
    pub fn async_tool_handler<Arguments: DeserializeOwned, T: Serialize, E: Display, F>(
        self,
        tool: Tool,
        handler: impl Fn(Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.with_function(tool, Function::awaited(handler))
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
        self.functions.review.0 = Some(Handler::Blocking(Arc::new(review)));
        self
    }

    /// The same for a review that a [`Conversation`](crate::Conversation) awaits, such as a person's click.
    /// If the loop is cancelled meanwhile, its future is dropped.
    #[cfg(feature = "engine")]
    pub fn review_calls_async<F>(
        mut self,
        review: impl Fn(ToolCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let review = Handler::Async(Arc::new(move |call| Box::pin(review(call.clone()))));
        self.functions.review.0 = Some(review);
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
    /// As [`run`](Self::run), and reads the answer as a `T`, to whose schema it is held.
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
    pub fn ask<T: DeserializeOwned + JsonSchema>(
        &mut self,
        question: impl Into<Message>,
    ) -> Result<T> {
        self.ask_streaming::<T>(question)?.finish()?.parse()
    }

    /// As [`run_streaming`](Self::run_streaming), with an answer that [`Output::parse`] reads as a `T`.
    pub fn ask_streaming<T: JsonSchema>(
        &mut self,
        question: impl Into<Message>,
    ) -> Result<Reply<'_>> {
        let (question, options) = self.options().asking::<T>(question.into())?;
        self.start_loop(question, &options)
    }

    /// Sends `message`, runs the [functions](ChatOptions::function) that the model calls, and gives
    /// its first reply that calls none. A reply that calls a tool with no function is given as it is.
    ///
    /// A [required](crate::ToolChoice::Required) call is required only of the first reply. Once the
    /// [flag](GenerateOptions::cancel) is raised no function starts, and the output is a cancelled one.
    pub fn run(&mut self, message: impl Into<Message>) -> Result<Output> {
        self.run_streaming(message)?.finish()
    }

    /// The same as it happens. Its [events](Reply::events) are those of each reply, with the progress of its
    /// prompt, and each call's result. Nothing is sent before it is read, and dropping it ends the loop.
    ///
    /// ```
    /// # use llama_hip::Event;
    /// # let model = llama_hip::Model::load(tests::Synthetic::saying("Rain.").file())?;
    /// # let mut chat = model.chat()?;
    /// for event in chat.run_streaming("What is the weather in Oslo?")?.events() {
    ///     match event? {
    ///         Event::Text(text) => print!("{text}"),
    ///         Event::ToolResult { call, text, .. } => println!("{} gave {text}", call.name),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn run_streaming(&mut self, message: impl Into<Message>) -> Result<Reply<'_>> {
        self.start_loop(message.into(), &self.options().generate.clone())
    }

    fn start_loop(&mut self, message: Message, generate: &GenerateOptions) -> Result<Reply<'_>> {
        let options = Arc::new(self.options().clone());
        if options.functions.needs_runtime() {
            let problem = "a chat cannot await its function, or its review";
            return Err(Error::invalid(
                "a tool",
                problem,
                "run it in an engine's conversation",
            ));
        }
        let (events, cancel) = tool_loop(self, options, (message, generate));
        let source = BlockingLoop {
            events: Some(events),
            read: Message::assistant(""),
            output: None,
        };
        Ok(Reply::new(source, cancel))
    }
}

struct BlockingLoop<'a> {
    /// `None` once they have ended.
    events: Option<EventStream<'a>>,
    read: Message,
    output: Option<Output>,
}

impl EventSource for BlockingLoop<'_> {
    fn next(&mut self) -> Option<Result<Event>> {
        let mut events = self.events.take()?;
        match block_on(poll_fn(|context| events.poll_event(context))) {
            Ok(Event::Done(output)) => self.output = Some(*output),
            Ok(event) => {
                self.events = Some(events);
                event.add_to(&mut self.read);
                return Some(Ok(event));
            }
            Err(error) => return Some(Err(error)),
        }
        None
    }

    fn so_far(&self) -> Message {
        self.read.clone()
    }

    fn finish(&mut self) -> Result<Output> {
        self.output.take().ok_or_else(Error::already_failed)
    }
}

impl Agent for &mut Chat {
    fn reply<'a>(
        &'a mut self,
        edit: Edit,
        options: &'a GenerateOptions,
        events: &'a Emitter,
    ) -> Pending<'a, Output> {
        Box::pin(async move {
            let mut reply = self.start(edit, options)?;
            for event in reply.events() {
                events.emit(event?).await;
            }
            reply.finish()
        })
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

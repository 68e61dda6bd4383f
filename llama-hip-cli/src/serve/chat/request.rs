//! From OpenAI's form of a chat to the library's.

use std::collections::HashSet;

use llama_hip::{ChatOptions, GenerateOptions, Message, Tool, ToolChoice};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reasoning::Reasoning;
use super::turn::{self, Turn};
use crate::flags::Builder;
use crate::serve::error::ApiError;
use crate::serve::fields::Fields;

#[derive(Deserialize)]
pub struct Request {
    messages: Vec<Turn>,
    #[serde(default)]
    continue_final_message: bool,
    #[serde(default)]
    tools: Vec<Function<Definition>>,
    tool_choice: Option<Choice>,
    parallel_tool_calls: Option<bool>,
    logprobs: Option<bool>,
    #[serde(default)]
    top_logprobs: usize,
    #[serde(default)]
    chat_template_kwargs: Map<String, Value>,
    #[serde(skip)]
    reasoning: Reasoning,
}

#[derive(Deserialize)]
struct Function<T> {
    function: T,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

#[derive(Deserialize)]
struct Definition {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected auto, required, none, a function's name or allowed_tools"
)]
enum Choice {
    Any(Mode),
    Named(Function<Name>),
    Among { allowed_tools: Allowed },
}

#[derive(Deserialize)]
struct Allowed {
    mode: Mode,
    tools: Vec<Function<Name>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Auto,
    Required,
    None,
}

impl Request {
    pub fn read(fields: &Fields) -> Result<Self, ApiError> {
        fields.refuse("functions", json!([]))?;
        fields.refuse("modalities", json!(["text"]))?;
        for name in ["audio", "chat_template", "documents", "web_search_options"] {
            fields.refuse(name, Value::Null)?;
        }
        let mut request: Self = fields.read()?;
        request.reasoning = Reasoning::read(fields)?;
        request.continue_final_message |= request.messages.last().is_some_and(Turn::is_unfinished);
        if !request.continue_final_message {
            fields.refuse("add_generation_prompt", true)?;
        }
        Ok(request)
    }

    /// The messages, and the server's settings with this request's laid over them.
    pub fn interpret(
        mut self,
        chat: ChatOptions,
        generate: GenerateOptions,
    ) -> Result<(Vec<Message>, ChatOptions), ApiError> {
        let is_named = matches!(self.tool_choice, Some(Choice::Named(_)));
        let wants_logprobs = self.logprobs.unwrap_or(self.top_logprobs > 0);
        let generate = generate
            .tool_choice(self.choose_tools()?)
            .parallel_tool_calls(!is_named && self.parallel_tool_calls != Some(false))
            .with(
                wants_logprobs.then_some(self.top_logprobs),
                GenerateOptions::logprobs,
            );
        self.chat_template_kwargs.remove("enable_thinking");
        let chat = (self.reasoning.over(chat))
            .generate(generate)
            .continue_final_message(self.continue_final_message)
            .with(self.tools, |chat, tool| chat.tool(tool.function.into()))
            .with(self.chat_template_kwargs, |chat, (name, value)| {
                chat.variable(name, value)
            });
        Ok((turn::messages(self.messages)?, chat))
    }

    /// Where the choice names tools, the model is offered only those.
    fn choose_tools(&mut self) -> Result<ToolChoice, ApiError> {
        let (mode, named) = match &self.tool_choice {
            None => return Ok(ToolChoice::Auto),
            Some(Choice::Any(mode)) => return Ok((*mode).into()),
            Some(Choice::Named(tool)) => (Mode::Required, std::slice::from_ref(tool)),
            Some(Choice::Among { allowed_tools }) => (allowed_tools.mode, &*allowed_tools.tools),
        };
        let named: HashSet<_> = named.iter().map(|tool| &tool.function.name).collect();
        self.tools
            .retain(|tool| named.contains(&tool.function.name));
        let offered = self.tools.iter().map(|tool| &tool.function.name).collect();
        match named.difference(&offered).min() {
            None => Ok(mode.into()),
            Some(name) => Err(ApiError::invalid(
                "tool_choice",
                format!("there is no tool {name:?}"),
                "add it to `tools`",
            )),
        }
    }
}

impl From<Mode> for ToolChoice {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Auto => Self::Auto,
            Mode::Required => Self::Required,
            Mode::None => Self::None,
        }
    }
}

impl From<Definition> for Tool {
    fn from(tool: Definition) -> Self {
        let no_parameters = || json!({"type": "object", "properties": {}});
        Self::new(
            tool.name,
            tool.description.unwrap_or_default(),
            tool.parameters.unwrap_or_else(no_parameters),
        )
    }
}

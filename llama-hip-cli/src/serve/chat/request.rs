//! From OpenAI's form of a chat to the library's.

use llama_hip::{
    ChatOptions, Constraint, GenerateOptions, Message, Role, Tool, ToolCall, ToolChoice,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::flags::Builder;
use crate::serve::error::ApiError;

#[derive(Deserialize)]
pub struct Request {
    messages: Vec<Turn>,
    #[serde(default)]
    tools: Vec<Function<Definition>>,
    tool_choice: Option<Choice>,
    parallel_tool_calls: Option<bool>,
    response_format: Option<Format>,
    max_completion_tokens: Option<usize>,
    #[serde(default)]
    logprobs: bool,
    #[serde(default)]
    top_logprobs: usize,
    reasoning_effort: Option<String>,
    #[serde(default)]
    chat_template_kwargs: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message, with a role and content")]
struct Turn {
    role: RoleName,
    content: Option<Content>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string or text parts; images, audio and files are not supported"
)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    #[serde(alias = "refusal")]
    text: String,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Invocation,
}

#[derive(Deserialize)]
struct Invocation {
    name: String,
    arguments: String,
}

#[derive(Deserialize)]
struct Function<T> {
    function: T,
}

#[derive(Deserialize)]
struct Definition {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

#[derive(Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "expected auto, required, none or a function's name"
)]
enum Choice {
    Auto,
    Required,
    None,
    #[serde(untagged)]
    Named(Function<Definition>),
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    expecting = "an object with a type"
)]
enum Format {
    Text,
    JsonObject,
    JsonSchema { json_schema: Schema },
}

#[derive(Deserialize)]
struct Schema {
    schema: Value,
}

impl Request {
    pub fn max_calls(&self) -> usize {
        match (self.parallel_tool_calls, &self.tool_choice) {
            (Some(false), _) | (_, Some(Choice::Named(_))) => 1,
            _ => usize::MAX,
        }
    }

    /// The messages, and the server's settings with this request's laid over them.
    pub fn interpret(
        mut self,
        chat: ChatOptions,
        generate: GenerateOptions,
    ) -> Result<(Vec<Message>, ChatOptions), ApiError> {
        let generate = generate
            .tool_choice(self.choose_tools()?)
            .with(self.constraint()?, GenerateOptions::constraint)
            .with(self.max_completion_tokens, GenerateOptions::max_tokens)
            .with(
                self.logprobs.then_some(self.top_logprobs),
                GenerateOptions::logprobs,
            );
        let thinking = self.chat_template_kwargs.remove("enable_thinking");
        let reasoning = thinking.and_then(|value| value.as_bool());
        let reasoning = reasoning.or(self.reasoning_effort.map(|effort| effort != "none"));
        let chat = chat
            .generate(generate)
            .with(reasoning, ChatOptions::reasoning)
            .with(self.tools, |chat, tool| chat.tool(tool.function.into()))
            .with(self.chat_template_kwargs, |chat, (name, value)| {
                chat.variable(name, value)
            });
        Ok((self.messages.into_iter().map(Into::into).collect(), chat))
    }

    /// A named tool becomes the only one, and is required.
    fn choose_tools(&mut self) -> Result<ToolChoice, ApiError> {
        let name = match &self.tool_choice {
            None | Some(Choice::Auto) => return Ok(ToolChoice::Auto),
            Some(Choice::Required) => return Ok(ToolChoice::Required),
            Some(Choice::None) => return Ok(ToolChoice::None),
            Some(Choice::Named(named)) => &named.function.name,
        };
        self.tools.retain(|tool| tool.function.name == *name);
        if self.tools.is_empty() {
            let problem = format!("there is no tool {name:?}");
            return Err(ApiError::invalid(
                "tool_choice",
                problem,
                "add it to `tools`",
            ));
        }
        Ok(ToolChoice::Required)
    }

    fn constraint(&self) -> llama_hip::Result<Option<Constraint>> {
        let schema = match &self.response_format {
            None | Some(Format::Text) => return Ok(None),
            Some(Format::JsonObject) => &json!({"type": "object"}),
            Some(Format::JsonSchema { json_schema }) => &json_schema.schema,
        };
        Constraint::json_schema(schema).map(Some)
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

impl From<Turn> for Message {
    fn from(turn: Turn) -> Self {
        let role = match turn.role {
            RoleName::System | RoleName::Developer => Role::System,
            RoleName::User => Role::User,
            RoleName::Assistant => Role::Assistant,
            RoleName::Tool => Role::Tool,
        };
        let content = turn.content.map(|content| match content {
            Content::Text(text) => text,
            Content::Parts(parts) => {
                Vec::from_iter(parts.into_iter().map(|part| part.text)).join("\n")
            }
        });
        let calls = turn.tool_calls.into_iter().flatten();
        let mut message = Self::new(role, content.unwrap_or_default());
        message.reasoning = turn.reasoning_content.unwrap_or_default();
        message.tool_call_id = turn.tool_call_id;
        message.tool_calls = calls
            .map(|call| ToolCall::new(call.id, call.function.name, call.function.arguments))
            .collect();
        message
    }
}

//! From OpenAI's form of a chat to a `Request`.

use llama_hip::ToolChoice;
use llama_hip::worker::ChatRequest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::{self, InputMessage};
use crate::api::chat;
use crate::api::fields::Fields;
use crate::api::reasoning;
use crate::api::tools::{Definition, ToolUse};
use crate::api::tools::{Function, Name};
use crate::error::ApiError;

#[derive(Deserialize)]
struct Params {
    messages: Vec<InputMessage>,
    #[serde(default)]
    continue_final_message: bool,
    #[serde(default)]
    tools: Vec<Function<Definition>>,
    tool_choice: Option<Choice>,
    parallel_tool_calls: Option<bool>,
    logprobs: Option<bool>,
    #[serde(default)]
    top_logprobs: usize,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected auto, required, none, a function's name or allowed_tools"
)]
enum Choice {
    Any(ToolChoice),
    Named(Function<Name>),
    Among { allowed_tools: Allowed },
}

#[derive(Deserialize)]
struct Allowed {
    mode: ToolChoice,
    tools: Vec<Function<Name>>,
}

pub fn read(fields: &Fields) -> Result<(Box<ChatRequest>, Option<usize>), ApiError> {
    fields.refuse("functions", json!([]))?;
    fields.refuse("modalities", json!(["text"]))?;
    for name in ["audio", "chat_template", "documents", "web_search_options"] {
        fields.refuse(name, Value::Null)?;
    }
    let request: Params = fields.read()?;
    let reasoning = reasoning::read(fields)?;
    let continues = request.continue_final_message
        || request
            .messages
            .last()
            .is_some_and(InputMessage::is_unfinished);
    let messages = message::messages(request.messages, !request.tools.is_empty())?;
    let variables = reasoning::variables(fields)?;
    let mut tools = ToolUse::new(request.tools.into_iter().map(|tool| tool.function));
    tools.is_single = request.parallel_tool_calls == Some(false);
    if request.continue_final_message {
        (fields.refuse("add_generation_prompt", false)).map_err(|error| {
            error.with_fix("leave it out, or leave out `continue_final_message`")
        })?;
    }
    match request.tool_choice {
        None => {}
        Some(Choice::Any(choice)) => tools.choice = choice,
        Some(Choice::Named(tool)) => tools.demand(tool.function.name)?,
        Some(Choice::Among { allowed_tools }) => {
            let names = allowed_tools
                .tools
                .into_iter()
                .map(|tool| tool.function.name);
            tools.allow(allowed_tools.mode, names)?;
        }
    }
    let options = chat::options(tools, reasoning, variables).continue_final_message(continues);
    let chat = ChatRequest::new(messages, options);
    let wants_logprobs = request.logprobs.unwrap_or(request.top_logprobs > 0);
    Ok((chat, wants_logprobs.then_some(request.top_logprobs)))
}

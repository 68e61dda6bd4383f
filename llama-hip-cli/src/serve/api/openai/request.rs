//! From OpenAI's form of a chat to a task.

use serde::Deserialize;
use serde_json::{Value, json};

use super::turn::{self, Turn};
use crate::serve::api::fields::Fields;
use crate::serve::api::reasoning;
use crate::serve::api::tools::{self, Function, Name};
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Definition};

#[derive(Deserialize)]
struct Request {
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
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected auto, required, none, a function's name or allowed_tools"
)]
enum Choice {
    Any(Calling),
    Named(Function<Name>),
    Among { allowed_tools: Allowed },
}

#[derive(Deserialize)]
struct Allowed {
    mode: Calling,
    tools: Vec<Function<Name>>,
}

pub fn read(fields: &Fields) -> Result<(Chat, Option<usize>), ApiError> {
    fields.refuse("functions", json!([]))?;
    fields.refuse("modalities", json!(["text"]))?;
    for name in ["audio", "chat_template", "documents", "web_search_options"] {
        fields.refuse(name, Value::Null)?;
    }
    let request: Request = fields.read()?;
    let mut chat = Chat {
        reasoning: reasoning::read(fields)?,
        continues_last: request.continue_final_message
            || request.messages.last().is_some_and(Turn::is_unfinished),
        messages: turn::messages(request.messages, !request.tools.is_empty())?,
        tools: request
            .tools
            .into_iter()
            .map(|tool| tool.function)
            .collect(),
        ends_after_one_call: request.parallel_tool_calls == Some(false),
        variables: reasoning::variables(fields)?,
        ..Chat::default()
    };
    if request.continue_final_message {
        (fields.refuse("add_generation_prompt", false)).map_err(|error| {
            error.with_fix("leave it out, or leave out `continue_final_message`")
        })?;
    }
    match request.tool_choice {
        None => {}
        Some(Choice::Any(calling)) => chat.calling = calling,
        Some(Choice::Named(tool)) => tools::demand(&mut chat, tool.function.name)?,
        Some(Choice::Among {
            allowed_tools: Allowed { mode, tools },
        }) => {
            tools::allow(
                &mut chat,
                mode,
                tools.into_iter().map(|tool| tool.function.name),
            )?;
        }
    }
    let wants_logprobs = request.logprobs.unwrap_or(request.top_logprobs > 0);
    Ok((chat, wants_logprobs.then_some(request.top_logprobs)))
}

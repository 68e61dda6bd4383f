//! From a response's request to a task.

use serde::Deserialize;
use serde_json::{Value, json};

use super::items::{self, Item};
use crate::serve::api::content::Parts;
use crate::serve::api::fields::{Fields, is_empty};
use crate::serve::api::tools::{self, Name};
use crate::serve::api::{reasoning, settings};
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Definition, Form, Generation, Input};

#[derive(Deserialize)]
struct Request {
    input: Parts<Item>,
    instructions: Option<String>,
    #[serde(default)]
    tools: Vec<Tool>,
    tool_choice: Option<Choice>,
    parallel_tool_calls: Option<bool>,
    text: Option<Text>,
    truncation: Option<Truncation>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool {
    Function(Definition),
    /// Agents list OpenAI's hosted tools whatever the server, and work without them.
    #[serde(other)]
    Hosted,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected auto, required, none, a function's name or allowed_tools"
)]
enum Choice {
    Any(Calling),
    Named(Name),
    Among { mode: Calling, tools: Vec<Name> },
}

#[derive(Deserialize)]
struct Text {
    format: Option<Format>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    JsonObject,
    JsonSchema { schema: Value },
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Truncation {
    Auto,
    Disabled,
}

pub fn generation(fields: &mut Fields) -> Result<Generation, ApiError> {
    refuse_state(fields)?;
    fields.merge("max_output_tokens", "max_tokens", -1)?;
    let (mut settings, request) = (settings::read(fields)?, fields.read::<Request>()?);
    settings.form = match request.text.and_then(|text| text.format) {
        None | Some(Format::Text) => None,
        Some(Format::JsonObject) => Some(Form::Object),
        Some(Format::JsonSchema { schema }) => Some(Form::Schema(schema)),
    };
    let function = |tool| match tool {
        Tool::Function(definition) => Some(definition),
        Tool::Hosted => None,
    };
    let mut chat = Chat {
        messages: items::messages(request.instructions, request.input.0)?,
        tools: request.tools.into_iter().filter_map(function).collect(),
        ends_after_one_call: request.parallel_tool_calls == Some(false),
        drops_oldest: request.truncation == Some(Truncation::Auto),
        reasoning: reasoning::read(fields)?,
        ..Chat::default()
    };
    match request.tool_choice {
        None => {}
        Some(Choice::Any(calling)) => chat.calling = calling,
        Some(Choice::Named(tool)) => tools::demand(&mut chat, tool.name)?,
        Some(Choice::Among { mode, tools }) => {
            tools::allow(&mut chat, mode, tools.into_iter().map(|tool| tool.name))?
        }
    }
    Ok(Generation {
        input: Input::Chat(chat),
        settings,
    })
}

fn refuse_state(fields: &Fields) -> Result<(), ApiError> {
    for name in ["previous_response_id", "conversation", "prompt"] {
        if fields.get(name).is_some_and(|value| !is_empty(value)) {
            return Err(items::no_state(name));
        }
    }
    fields.refuse("background", false)?;
    let included = fields.get("include").and_then(Value::as_array);
    match included.is_some_and(|all| all.contains(&json!("message.output_text.logprobs"))) {
        true => Err(ApiError::invalid(
            "include",
            "log-probabilities are not given here",
            "use /v1/chat/completions",
        )),
        false => fields.refuse("top_logprobs", 0),
    }
}

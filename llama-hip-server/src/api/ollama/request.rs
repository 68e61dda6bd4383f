//! From Ollama's form of a chat, or of a prompt, to a `Request`.

use std::collections::VecDeque;

use llama_hip::worker::{ChatRequest, ConstraintSpec, Generation, GenerationSettings, Input};
use llama_hip::{Message, Role, ToolCall};
use llama_hip::{Overflow, Prompt};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::chat;
use crate::api::content::{self, Piece, Unreadable};
use crate::api::fields::Fields;
use crate::api::openai::message::{Call, calls};
use crate::api::reasoning::Reasoning;
use crate::api::response_format;
use crate::api::settings;
use crate::api::tools::Function;
use crate::api::tools::{Definition, ToolUse};
use crate::error::ApiError;

/// More than any model makes at once, and few enough that matching results to calls stays linear.
const SEARCHED_CALLS: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    messages: Vec<InputMessage>,
    tools: Vec<Function<Definition>>,
    prompt: String,
    suffix: String,
    system: String,
    images: Vec<String>,
    raw: bool,
    format: Option<Value>,
    options: Map<String, Value>,
    think: Option<Think>,
    truncate: Option<bool>,
    logprobs: bool,
    top_logprobs: usize,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false, low, medium or high")]
enum Think {
    Switch(bool),
    Level(String),
}

#[derive(Deserialize)]
struct InputMessage {
    role: String,
    content: Option<String>,
    thinking: Option<String>,
    images: Option<Vec<String>>,
    tool_calls: Option<Vec<Call>>,
    tool_name: Option<String>,
    tool_call_id: Option<String>,
}

pub fn chat(fields: &Fields) -> Result<Generation, ApiError> {
    let mut request: Params = fields.read()?;
    let (settings, messages) = (
        request.settings()?,
        messages(
            std::mem::take(&mut request.messages),
            !request.tools.is_empty(),
        )?,
    );
    Ok(Generation {
        input: request.into_chat(messages, num_ctx(fields)?),
        settings,
    })
}

pub fn prompt(fields: &Fields) -> Result<Generation, ApiError> {
    fields.refuse("template", Value::Null)?;
    fields
        .refuse("context", Value::Null)
        .map_err(|error| error.with_fix("send the conversation to /api/chat"))?;
    let mut request: Params = fields.read()?;
    let (settings, prompt) = (request.settings()?, std::mem::take(&mut request.prompt));
    if request.raw || !request.suffix.is_empty() {
        fields.refuse("images", Value::Null)?;
    }
    if request.raw {
        (fields.refuse("system", Value::Null))
            .map_err(|error| error.with_fix("write it into the raw prompt"))?;
    }
    let input = if !request.suffix.is_empty() {
        Input::Prompt(Prompt::infill(prompt, request.suffix))
    } else if request.raw {
        Input::Prompt(Prompt::markup(prompt))
    } else {
        let system = (!request.system.is_empty()).then(|| Message::system(&request.system));
        let user = message(
            Role::User,
            &request.images,
            prompt,
            "images",
            Unreadable::Refused,
        )?;
        request.into_chat(system.into_iter().chain([user]).collect(), num_ctx(fields)?)
    };
    Ok(Generation { input, settings })
}

/// The context that the client counts on.
pub fn num_ctx(fields: &Fields) -> Result<Option<usize>, ApiError> {
    const NAME: &str = "options.num_ctx";
    let tokens = |value: &Value| value.as_f64().map(|tokens| tokens as usize);
    let wrong = || ApiError::invalid(NAME, "it is not a number", "send a number of tokens");
    fields
        .get(NAME)
        .map(|value| tokens(value).ok_or_else(wrong))
        .transpose()
}

impl Params {
    fn settings(&mut self) -> Result<GenerationSettings, ApiError> {
        let mut options = std::mem::take(&mut self.options);
        // Ollama takes 0, -1 and -2 for no limit.
        let limit = options
            .remove("num_predict")
            .filter(|limit| limit.as_f64().is_none_or(|limit| limit > 0.0));
        options.extend(limit.map(|limit| ("max_tokens".into(), limit)));
        let form = match self.format.take() {
            None => None,
            Some(Value::String(name)) if name.is_empty() => None,
            Some(Value::String(name)) if name.trim().eq_ignore_ascii_case("json") => {
                Some(response_format::any_object())
            }
            Some(schema @ Value::Object(_)) => Some(ConstraintSpec::JsonSchema(schema)),
            Some(_) => {
                return Err(ApiError::invalid(
                    "format",
                    "it is neither \"json\" nor a JSON Schema",
                    "send one of those",
                ));
            }
        };
        // Ollama skips the options that it does not know, such as `mirostat`. We lack one that it has.
        let mut options = Fields::from(options);
        let mut settings = (options.refuse("typical_p", 1))
            .and_then(|()| settings::read_known(&mut options))
            .map_err(|error| error.at("options"))?;
        settings.constrain(form);
        settings.set_logprobs(self.logprobs.then_some(self.top_logprobs));
        Ok(settings)
    }

    fn into_chat(self, messages: Vec<Message>, expected_context: Option<usize>) -> Input {
        let (is_on, level) = match self.think {
            None => (None, None),
            Some(Think::Switch(is_on)) => (Some(is_on), None),
            Some(Think::Level(level)) => (Some(true), Some(level)),
        };
        let tools = ToolUse::new(self.tools.into_iter().map(|tool| tool.function));
        let mut options = chat::options(tools, Reasoning { is_on, level }, Map::new())
            .continue_final_message(content::ends_amid_answer(&messages));
        if self.truncate != Some(false) {
            options = options.overflow(Overflow::DropOldest);
        }
        Input::Chat(Box::new(ChatRequest {
            messages,
            options,
            expected_context,
        }))
    }
}

/// A result that has no id answers the oldest open call, or the oldest of its tool.
fn messages(turns: Vec<InputMessage>, has_tools: bool) -> Result<Vec<Message>, ApiError> {
    let count = turns.len();
    let (mut messages, mut open) = (Vec::new(), VecDeque::<ToolCall>::new());
    for (index, turn) in turns.into_iter().enumerate() {
        let role =
            serde_json::from_value(turn.role.trim().to_lowercase().into()).map_err(|_| {
                ApiError::invalid(
                    format!("messages[{index}].role"),
                    "it is not a role",
                    "send system, user, assistant or tool",
                )
            })?;
        let (images, text) = (
            turn.images.unwrap_or_default(),
            turn.content.unwrap_or_default(),
        );
        let unreadable = Unreadable::of(index + 1 == count && role == Role::User, has_tools);
        let param = format!("messages[{index}].images");
        let mut message = message(role, &images, text, &param, unreadable)?;
        message.reasoning = turn.thinking.unwrap_or_default();
        message.tool_calls = calls(index, turn.tool_calls);
        match role {
            Role::Assistant => open = message.tool_calls.clone().into(),
            Role::Tool => {
                let named = open
                    .iter()
                    .take(SEARCHED_CALLS)
                    .position(|call| Some(&call.name) == turn.tool_name.as_ref());
                message.tool_call_id = turn
                    .tool_call_id
                    .or(open.remove(named.unwrap_or(0)).map(|call| call.id));
            }
            _ => {}
        }
        messages.push(message);
    }
    Ok(messages)
}

/// Pictures come first, as in Ollama.
fn message(
    role: Role,
    images: &[String],
    text: String,
    param: &str,
    unreadable: Unreadable,
) -> Result<Message, ApiError> {
    let pictures = images
        .iter()
        .enumerate()
        .map(|(index, data)| Piece::picture(data, format_args!("{param}[{index}]")))
        .map(|picture| unreadable.settle(picture));
    let pieces: Result<Vec<_>, _> = pictures.chain([Ok(Piece::Text(text))]).collect();
    Ok(content::message(role, pieces?))
}

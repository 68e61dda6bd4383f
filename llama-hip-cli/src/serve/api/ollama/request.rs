//! From Ollama's form of a chat, or of a prompt, to a task.

use std::collections::VecDeque;

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::serve::api::content::{self, Piece, Unreadable};
use crate::serve::api::fields::Fields;
use crate::serve::api::openai::turn::{Call, calls};
use crate::serve::api::settings;
use crate::serve::api::tools::Function;
use crate::serve::error::ApiError;
use crate::serve::task::{Chat, Definition, Form, Generation, Input, Prompt, Reasoning, Settings};

/// More than any model makes at once, and few enough that matching results to calls stays linear.
const SEARCHED_CALLS: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    messages: Vec<Turn>,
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
struct Turn {
    role: String,
    content: Option<String>,
    thinking: Option<String>,
    images: Option<Vec<String>>,
    tool_calls: Option<Vec<Call>>,
    tool_name: Option<String>,
    tool_call_id: Option<String>,
}

pub fn chat(fields: &Fields) -> Result<Generation, ApiError> {
    let mut request: Request = fields.read()?;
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
    let mut request: Request = fields.read()?;
    let (settings, prompt) = (request.settings()?, std::mem::take(&mut request.prompt));
    if request.raw || !request.suffix.is_empty() {
        fields.refuse("images", Value::Null)?;
    }
    if request.raw {
        (fields.refuse("system", Value::Null))
            .map_err(|error| error.with_fix("write it into the raw prompt"))?;
    }
    let input = if !request.suffix.is_empty() {
        Input::Prompt(Prompt::Gap {
            before: prompt,
            after: request.suffix,
        })
    } else if request.raw {
        Input::Prompt(Prompt::Markup(prompt))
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

impl Request {
    fn settings(&mut self) -> Result<Settings, ApiError> {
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
                Some(Form::Object)
            }
            Some(schema @ Value::Object(_)) => Some(Form::Schema(schema)),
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
        let settings = (options.refuse("typical_p", 1))
            .and_then(|()| settings::read_known(&mut options))
            .map_err(|error| error.at("options"))?;
        Ok(Settings {
            form,
            logprobs: self.logprobs.then_some(self.top_logprobs),
            ..settings
        })
    }

    fn into_chat(self, messages: Vec<Message>, expected_context: Option<usize>) -> Input {
        Input::Chat(Chat {
            continues_last: content::ends_amid_answer(&messages),
            messages,
            tools: self.tools.into_iter().map(|tool| tool.function).collect(),
            drops_oldest: self.truncate.unwrap_or(true),
            expected_context,
            reasoning: match self.think {
                None => Reasoning::default(),
                Some(Think::Switch(is_on)) => Reasoning {
                    is_on: Some(is_on),
                    level: None,
                },
                Some(Think::Level(level)) => Reasoning {
                    is_on: Some(true),
                    level: Some(level),
                },
            },
            ..Chat::default()
        })
    }
}

/// A result that has no id answers the oldest open call, or the oldest of its tool.
fn messages(turns: Vec<Turn>, has_tools: bool) -> Result<Vec<Message>, ApiError> {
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

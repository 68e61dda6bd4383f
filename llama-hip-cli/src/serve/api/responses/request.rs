//! From a response's request to a task.

use llama_hip::Message;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::items::History;
use super::store::{self, Id, Items};
use super::toolbox::{Origin, Targets, Toolbox};
use crate::serve::api::content::json::{elements, parse};
use crate::serve::api::fields::{Fields, is_empty};
use crate::serve::api::{reasoning, settings, tools};
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Form, Generation, Input, Reasoning};

const SUMMARISE: &str = "Stop the work here, and write a summary that will replace this conversation. \
    Say what the user wants, what has been done and found, with the names of files and other details, and what remains to do. \
    Write only the summary.";
const SUMMARY_TOKENS: usize = 8192;

#[derive(Deserialize)]
struct Request {
    instructions: Option<String>,
    previous_response_id: Option<String>,
    store: Option<bool>,
    #[serde(default)]
    include: Vec<String>,
    parallel_tool_calls: Option<bool>,
    text: Option<Text>,
    truncation: Option<Truncation>,
}

#[derive(Deserialize)]
struct Required {
    #[serde(rename = "input")]
    _input: IgnoredAny,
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

/// What an answer needs to know of its request.
pub struct Context {
    pub targets: Targets,
    pub omitted_tools: Vec<String>,
    /// The answer is a summary, in a `compaction` item.
    pub is_compaction: bool,
    pub seals_reasoning: bool,
    pub previous: Option<Id>,
    /// `None` if the response is not to be stored.
    pub input: Option<Items>,
}

pub fn generation(fields: &mut Fields) -> Result<(Generation, Context), ApiError> {
    fields.merge("max_output_tokens", "max_tokens", -1)?;
    let (mut settings, request) = (settings::read(fields)?, fields.read::<Request>()?);
    refuse_lacking(fields, &request)?;
    let previous = request.previous_response_id.filter(|id| !id.is_empty());
    let mut history = history(fields, request.instructions, previous.as_deref())?;
    if history.wants_summary && !settings.sampling.limits_tokens() {
        // Without a limit, a history that only just fits would leave no room for its summary.
        let limit = Map::from_iter([("max_tokens".into(), SUMMARY_TOKENS.into())]);
        settings = settings::read(&mut limit.into())?;
    }
    let format = match &history.format {
        Some(format) => Some(parse(format, "text.format")?),
        None => request.text.and_then(|text| text.format),
    };
    settings.form = match format.filter(|_| !history.wants_summary) {
        None | Some(Format::Text) => None,
        Some(Format::JsonObject) => Some(Form::Object),
        Some(Format::JsonSchema { schema }) => Some(Form::Schema(schema)),
    };
    let choice = Choice::read(field(fields, "tool_choice"), &mut history.toolbox)?;
    let mut chat = Chat {
        messages: history.messages,
        ends_after_one_call: request.parallel_tool_calls == Some(false),
        drops_oldest: request.truncation == Some(Truncation::Auto),
        reasoning: match history.effort {
            Some(effort) => {
                reasoning::read(&Map::from_iter([("reasoning_effort".into(), effort)]).into())?
            }
            None => reasoning::read(fields)?,
        },
        variables: reasoning::variables(fields)?,
        ..Chat::default()
    };
    let (targets, omitted_tools) = history.toolbox.offer(&mut chat);
    match history.wants_summary {
        true => ask_for_summary(&mut chat),
        false => choice.apply(&mut chat, &omitted_tools)?,
    }
    let items = elements(field(fields, "input"), "").map(|(item, _)| item);
    let context = Context {
        targets,
        omitted_tools,
        is_compaction: history.wants_summary,
        seals_reasoning: request
            .include
            .iter()
            .any(|it| it == "reasoning.encrypted_content"),
        previous: previous.as_deref().and_then(Id::parse),
        input: (request.store != Some(false)).then(|| store::to_items(items)),
    };
    let input = Input::Chat(chat);
    Ok((Generation { input, settings }, context))
}

fn field<'a>(fields: &'a Fields, name: &str) -> &'a Value {
    fields.get(name).unwrap_or(&Value::Null)
}

/// As in OpenAI's API, the `instructions` and `tools` of earlier responses do not carry over.
fn history(
    fields: &Fields,
    instructions: Option<String>,
    previous: Option<&str>,
) -> Result<History, ApiError> {
    let mut history = History::default();
    (history.messages).extend(
        instructions
            .filter(|text| !text.is_empty())
            .map(Message::system),
    );
    (history.toolbox).define_all(field(fields, "tools"), Origin::Request, "tools")?;
    match previous {
        None => {
            fields.read::<Required>()?;
        }
        Some(id) => {
            for stored in history.recall.chain(id)? {
                for item in stored.input.iter().chain(&*stored.output) {
                    history.add(&store::to_value(item), "previous_response_id", false)?;
                }
            }
        }
    }
    let items = elements(field(fields, "input"), "input");
    let count = items.len();
    for (index, (item, param)) in items.enumerate() {
        history.add(item, &param, index + 1 == count)?;
    }
    Ok(history)
}

/// Codex asks for this once a history no longer fits, so that must not be an error. As a user's
/// message, the request would begin a turn, and the whole turn before it could be left out.
fn ask_for_summary(chat: &mut Chat) {
    chat.messages.push(Message::system(SUMMARISE));
    (chat.drops_oldest, chat.calling) = (true, Calling::None);
    chat.reasoning = Reasoning {
        is_on: Some(false),
        ..Reasoning::default()
    };
}

enum Choice {
    Any(Calling),
    One(String),
    Among(Calling, Vec<String>),
}

impl Choice {
    fn read(choice: &Value, toolbox: &mut Toolbox) -> Result<Self, ApiError> {
        Ok(match choice {
            Value::Null => Self::Any(Calling::Auto),
            Value::Object(members) if members.contains_key("mode") => {
                let mut functions = Vec::new();
                for (tool, _) in elements(&choice["tools"], "") {
                    functions.extend(toolbox.chosen(tool)?);
                }
                Self::Among(parse(&choice["mode"], "tool_choice.mode")?, functions)
            }
            Value::Object(_) => match <[_; 1]>::try_from(toolbox.chosen(choice)?) {
                Ok([function]) => Self::One(function),
                Err(functions) => Self::Among(Calling::Required, functions),
            },
            calling => Self::Any(parse(calling, "tool_choice")?),
        })
    }

    fn apply(self, chat: &mut Chat, omitted: &[String]) -> Result<(), ApiError> {
        match self {
            Self::Any(calling) => chat.calling = calling,
            Self::One(function) if omitted.contains(&function) => {
                let cause = format!("this server cannot offer {function:?}");
                return Err(ApiError::invalid(
                    "tool_choice",
                    cause,
                    "offer it as a function",
                ));
            }
            Self::One(function) => tools::demand(chat, function)?,
            Self::Among(calling, mut functions) => {
                functions.retain(|function| !omitted.contains(function));
                tools::allow(chat, calling, functions)?;
            }
        }
        Ok(())
    }
}

fn refuse_lacking(fields: &Fields, request: &Request) -> Result<(), ApiError> {
    for (name, fix) in [
        (
            "conversation",
            "send `previous_response_id`, or the whole conversation in `input`",
        ),
        ("prompt", "send its text in `instructions` and `input`"),
    ] {
        if fields.get(name).is_some_and(|value| !is_empty(value)) {
            return Err(ApiError::invalid(
                name,
                "this server stores only responses",
                fix,
            ));
        }
    }
    fields.refuse("background", false)?;
    match request
        .include
        .iter()
        .any(|it| it == "message.output_text.logprobs")
    {
        true => Err(ApiError::invalid(
            "include",
            "log-probabilities are not given here",
            "use /v1/chat/completions",
        )),
        false => fields.refuse("top_logprobs", 0),
    }
}

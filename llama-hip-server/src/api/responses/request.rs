//! From a response's request to a `Request`.

use llama_hip::Message;
use llama_hip::worker::{ChatRequest, Generation, Input};
use llama_hip::{Overflow, ToolChoice};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::items::History;
use super::store::{self, Id, Items};
use super::toolbox::{Origin, Targets, Toolbox};
use crate::api::chat;
use crate::api::content::json::{elements, parse};
use crate::api::fields::{Fields, is_empty};
use crate::api::response_format;
use crate::api::tools::ToolUse;
use crate::api::{reasoning, settings};
use crate::error::ApiError;

const SUMMARISE: &str = "Stop the work here, and write a summary that will replace this conversation. \
    Say what the user wants, what has been done and found, with the names of files and other details, and what remains to do. \
    Write only the summary.";
const SUMMARY_TOKENS: usize = 8192;

#[derive(Deserialize)]
struct Params {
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
    let (mut settings, request) = (settings::read(fields)?, fields.read::<Params>()?);
    refuse_lacking(fields, &request)?;
    let previous = request.previous_response_id.filter(|id| !id.is_empty());
    let mut history = history(fields, request.instructions, previous.as_deref())?;
    if history.wants_summary && !settings.limits_tokens() {
        // Without a limit, a history that only just fits would leave no room for its summary.
        let limit = Map::from_iter([("max_tokens".into(), SUMMARY_TOKENS.into())]);
        settings = settings::read(&mut limit.into())?;
    }
    let format = match &history.format {
        Some(format) => Some(parse(format, "text.format")?),
        None => request.text.and_then(|text| text.format),
    };
    settings.constrain(match format.filter(|_| !history.wants_summary) {
        None | Some(Format::Text) => None,
        Some(Format::JsonObject) => Some(response_format::any_object()),
        Some(Format::JsonSchema { schema }) => Some(response_format::json_schema(schema)),
    });
    let choice = Choice::read(field(fields, "tool_choice"), &mut history.toolbox)?;
    let mut reasoning = match history.effort {
        Some(effort) => {
            reasoning::read(&Map::from_iter([("reasoning_effort".into(), effort)]).into())?
        }
        None => reasoning::read(fields)?,
    };
    let (variables, mut messages) = (reasoning::variables(fields)?, history.messages);
    let (targets, (offered, omitted_tools)) = history.toolbox.offer(&mut messages);
    let mut tools = ToolUse::new(offered);
    tools.is_single = request.parallel_tool_calls == Some(false);
    if history.wants_summary {
        // As a user's message, this would begin a turn, and the whole turn before it could be left out.
        messages.push(Message::system(SUMMARISE));
        (tools.choice, reasoning.is_on, reasoning.level) = (ToolChoice::None, Some(false), None);
    } else {
        choice.apply(&mut tools, &omitted_tools)?;
    }
    let mut options = chat::options(tools, reasoning, variables);
    // Codex asks for a summary once a history no longer fits, so that must not be an error.
    if history.wants_summary || request.truncation == Some(Truncation::Auto) {
        options = options.overflow(Overflow::DropOldest);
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
    let input = Input::Chat(ChatRequest::new(messages, options));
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

enum Choice {
    Any(ToolChoice),
    One(String),
    Among(ToolChoice, Vec<String>),
}

impl Choice {
    fn read(choice: &Value, toolbox: &mut Toolbox) -> Result<Self, ApiError> {
        Ok(match choice {
            Value::Null => Self::Any(ToolChoice::Auto),
            Value::Object(members) if members.contains_key("mode") => {
                let mut functions = Vec::new();
                for (tool, _) in elements(&choice["tools"], "") {
                    functions.extend(toolbox.chosen(tool)?);
                }
                Self::Among(parse(&choice["mode"], "tool_choice.mode")?, functions)
            }
            Value::Object(_) => match <[_; 1]>::try_from(toolbox.chosen(choice)?) {
                Ok([function]) => Self::One(function),
                Err(functions) => Self::Among(ToolChoice::Required, functions),
            },
            calling => Self::Any(parse(calling, "tool_choice")?),
        })
    }

    fn apply(self, tools: &mut ToolUse, omitted: &[String]) -> Result<(), ApiError> {
        match self {
            Self::Any(calling) => tools.choice = calling,
            Self::One(function) if omitted.contains(&function) => {
                let cause = format!("this server cannot offer {function:?}");
                return Err(ApiError::invalid(
                    "tool_choice",
                    cause,
                    "offer it as a function",
                ));
            }
            Self::One(function) => tools.demand(function)?,
            Self::Among(calling, mut functions) => {
                functions.retain(|function| !omitted.contains(function));
                tools.allow(calling, functions)?;
            }
        }
        Ok(())
    }
}

fn refuse_lacking(fields: &Fields, request: &Params) -> Result<(), ApiError> {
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

//! From Anthropic's form of a request to a `Request`.

use llama_hip::ToolChoice;
use llama_hip::worker::{ChatRequest, ConstraintSpec, Generation, Input};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::message::{self, InputMessage};
use super::toolbox::Toolbox;
use crate::api::chat;
use crate::api::content;
use crate::api::fields::Fields;
use crate::api::tools::ToolUse;
use crate::api::{reasoning, settings};
use crate::error::ApiError;

#[derive(Deserialize)]
struct Params {
    messages: Vec<InputMessage>,
    tool_choice: Option<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(flatten)]
    mode: Mode,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Mode {
    Auto,
    Any,
    None,
    Tool { name: String },
}

#[derive(Deserialize)]
struct Formats {
    output_config: Option<Config>,
    /// The beta's name.
    output_format: Option<Format>,
}

#[derive(Deserialize)]
struct Config {
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Format {
    schema: Map<String, Value>,
}

/// With the types of the tools that cannot be offered.
pub fn generation(fields: &mut Fields) -> Result<(Generation, Vec<String>), ApiError> {
    fields.merge("stop_sequences", "stop", Value::Null)?;
    let (mut settings, formats) = (settings::read(fields)?, fields.read::<Formats>()?);
    let format = formats
        .output_config
        .and_then(|config| config.format)
        .or(formats.output_format);
    settings.constrain(format.map(|format| ConstraintSpec::JsonSchema(format.schema.into())));
    let (chat, omitted_tools) = chat(fields)?;
    let input = Input::Chat(chat);
    Ok((Generation { input, settings }, omitted_tools))
}

pub fn chat(fields: &Fields) -> Result<(Box<ChatRequest>, Vec<String>), ApiError> {
    fields.refuse("mcp_servers", Value::Null)?;
    fields.refuse("container", Value::Null)?;
    let request: Params = fields.read()?;
    let field = |name| fields.get(name).unwrap_or(&Value::Null);
    let mut toolbox = Toolbox::read(field("tools"))?;
    let turns = &request.messages;
    let mut messages = message::messages(field("system"), turns, field("messages"), &mut toolbox)?;
    if let Some(Mode::Tool { name }) = request.tool_choice.as_ref().map(|choice| &choice.mode) {
        toolbox.load(name);
    }
    let mut reasoning = match message::effort(turns) {
        Some(effort) => {
            reasoning::read(&Map::from_iter([("reasoning_effort".into(), json!(effort))]).into())?
        }
        None => reasoning::read(fields)?,
    };
    // In this API a model thinks only when it is asked to, whatever its effort.
    reasoning.is_on = Some(
        fields
            .get("thinking.type")
            .is_some_and(|kind| kind != "disabled"),
    );
    let (variables, continues) = (
        reasoning::variables(fields)?,
        content::ends_amid_answer(&messages),
    );
    let (offered, omitted_tools) = toolbox.offer(&mut messages);
    let mut tools = ToolUse::new(offered);
    if let Some(choice) = request.tool_choice {
        tools.is_single = choice.disable_parallel_tool_use == Some(true);
        match choice.mode {
            Mode::Auto => {}
            Mode::Any => tools.choice = ToolChoice::Required,
            Mode::None => tools.choice = ToolChoice::None,
            Mode::Tool { name } => tools.demand(name)?,
        }
    }
    let options = chat::options(tools, reasoning, variables).continue_final_message(continues);
    Ok((ChatRequest::new(messages, options), omitted_tools))
}

//! From Anthropic's form of a request to a task.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::toolbox::Toolbox;
use super::turn::{self, Turn};
use crate::serve::api::content;
use crate::serve::api::fields::Fields;
use crate::serve::api::{reasoning, settings, tools};
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Form, Generation, Input};

#[derive(Deserialize)]
struct Request {
    messages: Vec<Turn>,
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
    settings.form = format.map(|format| Form::Schema(format.schema.into()));
    let (chat, omitted_tools) = chat(fields)?;
    let input = Input::Chat(chat);
    Ok((Generation { input, settings }, omitted_tools))
}

pub fn chat(fields: &Fields) -> Result<(Chat, Vec<String>), ApiError> {
    fields.refuse("mcp_servers", Value::Null)?;
    fields.refuse("container", Value::Null)?;
    let request: Request = fields.read()?;
    let field = |name| fields.get(name).unwrap_or(&Value::Null);
    let mut toolbox = Toolbox::read(field("tools"))?;
    let turns = &request.messages;
    let messages = turn::messages(field("system"), turns, field("messages"), &mut toolbox)?;
    if let Some(Mode::Tool { name }) = request.tool_choice.as_ref().map(|choice| &choice.mode) {
        toolbox.load(name);
    }
    let mut chat = Chat {
        continues_last: content::ends_amid_answer(&messages),
        messages,
        reasoning: match turn::effort(turns) {
            Some(effort) => reasoning::read(
                &Map::from_iter([("reasoning_effort".into(), json!(effort))]).into(),
            )?,
            None => reasoning::read(fields)?,
        },
        variables: reasoning::variables(fields)?,
        ..Chat::default()
    };
    let omitted_tools = toolbox.offer(&mut chat);
    // In this API a model thinks only when it is asked to, whatever its effort.
    chat.reasoning.is_on = Some(
        fields
            .get("thinking.type")
            .is_some_and(|kind| kind != "disabled"),
    );
    if let Some(choice) = request.tool_choice {
        chat.ends_after_one_call = choice.disable_parallel_tool_use == Some(true);
        match choice.mode {
            Mode::Auto => {}
            Mode::Any => chat.calling = Calling::Required,
            Mode::None => chat.calling = Calling::None,
            Mode::Tool { name } => tools::demand(&mut chat, name)?,
        }
    }
    Ok((chat, omitted_tools))
}

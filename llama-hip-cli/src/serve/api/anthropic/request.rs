//! From Anthropic's form of a request to a task.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::turn::{self, Block, Turn};
use crate::serve::api::content::{self, Parts};
use crate::serve::api::fields::Fields;
use crate::serve::api::{reasoning, settings, tools};
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Definition, Form, Generation, Input};

#[derive(Deserialize)]
struct Request {
    messages: Vec<Turn>,
    #[serde(default)]
    system: Parts<Block>,
    #[serde(default)]
    tools: Vec<Tool>,
    tool_choice: Option<Choice>,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(default)]
    name: String,
    description: Option<String>,
    /// Those that Anthropic runs or defines itself have none.
    input_schema: Option<Value>,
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

pub fn generation(fields: &mut Fields) -> Result<Generation, ApiError> {
    fields.merge("stop_sequences", "stop", Value::Null)?;
    let (mut settings, formats) = (settings::read(fields)?, fields.read::<Formats>()?);
    let format = formats
        .output_config
        .and_then(|config| config.format)
        .or(formats.output_format);
    settings.form = format.map(|format| Form::Schema(format.schema.into()));
    Ok(Generation {
        input: Input::Chat(chat(fields)?),
        settings,
    })
}

pub fn chat(fields: &Fields) -> Result<Chat, ApiError> {
    fields.refuse("mcp_servers", Value::Null)?;
    fields.refuse("container", Value::Null)?;
    let request: Request = fields.read()?;
    let messages = turn::messages(request.system, request.messages)?;
    let own = |tool: Tool| {
        Some(Definition {
            parameters: Some(tool.input_schema?),
            name: tool.name,
            description: tool.description,
        })
    };
    let mut chat = Chat {
        continues_last: content::ends_amid_answer(&messages),
        messages,
        tools: request.tools.into_iter().filter_map(own).collect(),
        reasoning: reasoning::read(fields)?,
        ..Chat::default()
    };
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
    Ok(chat)
}

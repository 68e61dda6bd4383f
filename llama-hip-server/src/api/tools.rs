//! Which tools a model may call.

pub mod builtin;
mod catalog;
mod definition;

use std::collections::HashSet;

use llama_hip::ToolChoice;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::catalog::{Availability, Catalog};
pub use self::definition::Definition;
use crate::error::ApiError;

#[derive(Deserialize)]
pub struct Name {
    pub name: String,
}

/// OpenAI's chats, and Ollama's, wrap each tool and call.
#[derive(Deserialize)]
pub struct Function<T> {
    pub function: T,
}

#[derive(Deserialize)]
pub struct Invocation {
    pub name: String,
    #[serde(default)]
    arguments: Value,
}

impl Invocation {
    pub fn into_call(self, id: String) -> llama_hip::ToolCall {
        llama_hip::ToolCall::new(id, self.name, arguments_text(&self.arguments))
    }
}

/// Clients send an earlier call's arguments as JSON or as its text, which a limit may have cut short.
pub fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".into(),
        Value::String(text) => text.clone(),
        arguments => arguments.to_string(),
    }
}

/// For the APIs that take arguments only as an object. A call that was cut short has none.
pub fn arguments_object(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok()
}

/// Which tools a request offers, and whether one must be called.
#[derive(Default)]
pub struct ToolUse {
    pub offered: Vec<Definition>,
    pub choice: ToolChoice,
    /// The reply ends with its first call.
    pub is_single: bool,
}

impl ToolUse {
    pub fn new(offered: impl IntoIterator<Item = Definition>) -> Self {
        Self {
            offered: offered.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The model must call this tool, once.
    pub fn demand(&mut self, name: String) -> Result<(), ApiError> {
        self.is_single = true;
        self.allow(ToolChoice::Required, [name])
    }

    /// The model is offered only these.
    pub fn allow(
        &mut self,
        choice: ToolChoice,
        names: impl IntoIterator<Item = String>,
    ) -> Result<(), ApiError> {
        let named = HashSet::<String>::from_iter(names);
        self.choice = choice;
        self.offered.retain(|tool| named.contains(&tool.name));
        let offered = self.offered.iter().map(|tool| tool.name.clone()).collect();
        match named.difference(&offered).min() {
            None => Ok(()),
            Some(name) => Err(ApiError::invalid(
                "tool_choice",
                format!("there is no tool {name:?}"),
                "add it to `tools`",
            )),
        }
    }
}

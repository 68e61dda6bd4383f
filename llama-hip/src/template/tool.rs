//! Functions that a model may call.

use std::collections::HashSet;

use llama_hip_schema::json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};

const MAX_NAME: usize = 128;

/// A function that the model may ask the application to run. See [`ChatOptions::tool`](crate::ChatOptions::tool).
///
/// Once the model opens a call, it is held to the tool's schema, with its arguments in any order. Each tool
/// needs a name of its own. A call inside reasoning counts only if the reply ends with it, and a required call
/// comes right after the reasoning. What does not fit the template's format is in [`Output::text`](crate::Output::text).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

impl Tool {
    /// A tool whose arguments are an object that the JSON Schema `parameters` describes.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }

    /// A tool whose arguments are the fields of `Arguments`. Their doc comments describe them to the model.
    #[cfg(feature = "json")]
    pub fn of<Arguments: schemars::JsonSchema>(
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        Self::new(name, description, llama_hip_schema::of::<Arguments>())
    }

    /// The name by which the model calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn definition(&self) -> Value {
        json!({"name": self.name, "description": self.description, "parameters": self.parameters})
    }

    pub(crate) fn validate_all(tools: &[Self]) -> Result<()> {
        let mut names = HashSet::new();
        for tool in tools {
            tool.validate()?;
            if !names.insert(&tool.name) {
                let problem = format!("two are called {:?}", tool.name);
                let fix = "give each tool a name of its own";
                return Err(Error::invalid("the tools", problem, fix));
            }
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
        if !(1..=MAX_NAME).contains(&self.name.len()) || !self.name.chars().all(is_allowed) {
            let fix = format!("use 1 to {MAX_NAME} ASCII letters, digits, `_`, `-` and `.`");
            return Err(Error::invalid(
                "a tool's name",
                format!("{:.MAX_NAME$?} cannot be used", self.name),
                fix,
            ));
        }
        if !self.parameters.is_object() {
            return Err(Error::invalid(
                "a tool's parameters",
                "they are not a JSON Schema object",
                "use {} for none",
            ));
        }
        Ok(json::check_limits("a tool's parameters", &self.parameters)?)
    }
}

/// Whether a reply calls tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The reply is a call, after any reasoning.
    Required,
    /// The reply is text.
    None,
}

/// The model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What the [result](crate::Message::tool_result) must refer to.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, as text. In a history it may be any text, which the model is then shown as it is.
    pub arguments: String,
}

impl ToolCall {
    /// A call, for writing a history by hand.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
        }
    }

    /// The arguments as the object that templates need. Any other text, such as that of a call
    /// that was cut short, is shown as the value of one argument.
    pub(super) fn argument_values(&self) -> Value {
        let parse = |text: &str| {
            let value = serde_json::from_str(text).ok();
            value.filter(|value| json::fits_depth(value, json::MAX_DEPTH))
        };
        match parse(&self.arguments) {
            Some(object @ Value::Object(_)) => object,
            // Clients write a call with no arguments as nothing at all.
            _ if matches!(self.arguments.trim(), "" | "null") => json!({}),
            // Some encode the object twice.
            Some(Value::String(text)) => (parse(&text).filter(Value::is_object))
                .unwrap_or_else(|| json!({"arguments": text})),
            _ => json!({"arguments": self.arguments}),
        }
    }

    /// Reads the arguments.
    pub fn parse<Arguments: DeserializeOwned>(&self) -> Result<Arguments> {
        Ok(json::parse_output(
            &self.arguments,
            "use the type that the tool was made from, or send this error back as the tool's result",
        )?)
    }
}

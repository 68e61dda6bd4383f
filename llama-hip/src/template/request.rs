//! One rendering, in the form that the shim takes.

use std::collections::HashMap;

use llama_hip_schema::on_deep_stack;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Message, Tool, ToolChoice};
use crate::native::{Budget, Template, Turn};
use crate::text::{Tokenizer, escaped_mark};
use crate::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    /// A new reply follows.
    #[default]
    Open,
    /// The last message goes on.
    Continued,
    /// Nothing follows.
    Closed,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RenderRequest<'a> {
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [Tool],
    pub(crate) tool_choice: ToolChoice,
    pub(crate) variables: Option<&'a Map<String, Value>>,
    pub(crate) reasoning: bool,
    pub(crate) ending: Ending,
    /// Marks every text, so that none can spell a control token. Only such a turn's prompt may be
    /// shown to the model, and only another's grammar and parser have the caller's own strings.
    pub(crate) marked_by: Option<&'a Tokenizer>,
}

impl RenderRequest<'_> {
    pub(crate) fn render(&self, template: &Template, budget: &Budget<'_>) -> Result<Turn> {
        let mut tool_names = HashMap::new();
        let messages = (self.messages.iter()).map(|message| self.message(message, &mut tool_names));
        let tools = (self.tools.iter())
            .map(|tool| json!({"type": "function", "function": self.value(&tool.definition())}));
        let variables = self.variables.into_iter().flatten();
        let request = json!({
            "messages": messages.collect::<Value>(),
            "tools": tools.collect::<Value>(),
            "tool_choice": self.tool_choice,
            "variables": variables.map(|(name, value)| (name.clone(), self.value(value))).collect::<Value>(),
            "reasoning": self.reasoning,
            "ending": self.ending,
        })
        .to_string();
        let render = || {
            budget.spend("rendering the chat", || {
                template.render(&request).map_err(Error::template)
            })
        };
        // Only the tools' schemas are compiled here, and most turns have none.
        if self.tools.is_empty() {
            render()
        } else {
            on_deep_stack(render)
        }
    }

    /// A message in OpenAI's form. `tool_names` collects calls by id, since templates name the tool in its result.
    fn message<'m>(
        &self,
        message: &'m Message,
        tool_names: &mut HashMap<&'m str, &'m str>,
    ) -> Value {
        let mut fields = json!({"role": message.role, "content": self.text(&message.content)});
        if !message.reasoning.is_empty() {
            fields["reasoning_content"] = self.text(&message.reasoning).into();
        }
        if let Some(id) = &message.tool_call_id {
            fields["tool_call_id"] = self.text(id).into();
            fields["name"] = self.text(tool_names.get(id.as_str()).unwrap_or(&"")).into();
        }
        if !message.tool_calls.is_empty() {
            let calls = message.tool_calls.iter().map(|call| {
                tool_names.insert(&call.id, &call.name);
                // Parsed first: `\u003c` is a `<` too, and a mark after the `[` of an array would break it.
                let arguments = self.value(&call.argument_values()).to_string();
                let function = json!({"name": self.text(&call.name), "arguments": arguments});
                json!({"type": "function", "id": self.text(&call.id), "function": function})
            });
            fields["tool_calls"] = calls.collect();
        }
        fields
    }

    fn text(&self, text: &str) -> String {
        self.marked_by.map_or_else(
            || text.to_owned(),
            |tokenizer| escaped_mark::protect(&tokenizer.mark(text)),
        )
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => (fields.iter())
                .map(|(key, field)| (self.text(key), self.value(field)))
                .collect(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }
}

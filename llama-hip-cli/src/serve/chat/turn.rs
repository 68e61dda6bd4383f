//! From OpenAI's form of a message to the library's.

use std::collections::HashSet;

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::serve::error::ApiError;
use crate::serve::fields::is_empty;

#[derive(Deserialize)]
#[serde(expecting = "a message, with a role and content")]
pub struct Turn {
    role: RoleName,
    name: Option<String>,
    content: Option<Content>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string or text parts; images, audio and files are not supported"
)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
struct Part {
    #[serde(alias = "refusal")]
    text: String,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Invocation,
}

#[derive(Deserialize)]
struct Invocation {
    name: String,
    arguments: Option<Arguments>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a JSON object, or its text")]
enum Arguments {
    Text(String),
    Object(Map<String, Value>),
}

pub fn messages(turns: Vec<Turn>) -> Result<Vec<Message>, ApiError> {
    let assistants = turns.iter().filter(|turn| turn.role == RoleName::Assistant);
    let assistants: HashSet<_> = assistants.filter_map(|turn| turn.name.as_ref()).collect();
    let names_assistants = assistants.len() > 1;
    let convert = |(index, turn): (usize, Turn)| {
        for (field, fix) in [
            ("function_call", "send it in `tool_calls`"),
            ("audio", "send text"),
            ("images", "send text"),
        ] {
            if turn.others.get(field).is_some_and(|it| !is_empty(it)) {
                let param = format!("messages[{index}].{field}");
                return Err(ApiError::invalid(param, "it is not supported", fix));
            }
        }
        Ok(turn.into_message(names_assistants))
    };
    turns.into_iter().enumerate().map(convert).collect()
}

impl Turn {
    /// Whether it asks to be continued, as DeepSeek's, Mistral's and Moonshot's clients do.
    pub fn is_unfinished(&self) -> bool {
        let is_set = |field| self.others.get(field).is_some_and(|value| value == true);
        is_set("prefix") || is_set("partial")
    }

    fn into_message(self, names_assistants: bool) -> Message {
        // Templates have no place for a speaker's name, so it opens the text. A lone assistant would
        // only copy its own into the answer, and a tool's is known from the call.
        let (role, shows_name) = match self.role {
            RoleName::System | RoleName::Developer => (Role::System, true),
            RoleName::User => (Role::User, true),
            RoleName::Assistant => (Role::Assistant, names_assistants),
            RoleName::Tool => (Role::Tool, false),
        };
        let name = self.name.filter(|name| {
            shows_name && !["", "system", "user"].contains(&name.to_lowercase().as_str())
        });
        let mut parts = match self.content {
            Some(Content::Text(text)) if !text.is_empty() => vec![text],
            Some(Content::Parts(parts)) => parts.into_iter().map(|part| part.text).collect(),
            _ => Vec::new(),
        };
        parts.extend(self.refusal.filter(|text| !text.is_empty()));
        if let (Some(name), Some(first)) = (name, parts.first_mut()) {
            first.insert_str(0, &format!("{name}: "));
        }

        let mut message = Message::new(role, parts.join("\n"));
        let others = ["reasoning", "thinking"].map(|field| self.others.get(field)?.as_str());
        let mut thoughts = [self.reasoning_content.as_deref()]
            .into_iter()
            .chain(others);
        let reasoning = thoughts.find_map(|text| text.filter(|text| !text.is_empty()));
        message.reasoning = reasoning.unwrap_or_default().into();
        message.tool_call_id = self.tool_call_id;
        let calls = self.tool_calls.into_iter().flatten();
        message.tool_calls = calls.map(Into::into).collect();
        message
    }
}

impl From<Call> for ToolCall {
    fn from(Call { id, function }: Call) -> Self {
        let arguments = match function.arguments {
            None => "{}".into(),
            Some(Arguments::Text(text)) => text,
            Some(Arguments::Object(object)) => Value::from(object).to_string(),
        };
        Self::new(id, function.name, arguments)
    }
}

//! From a response's input items to the library's messages.

use std::fmt::Display;

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;

use crate::serve::api::content::{self, Parts};
use crate::serve::error::ApiError;

/// Not a tagged enum, since a message may leave its type out.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a message, a function call or its output")]
pub struct Item {
    r#type: Option<Kind>,
    role: Option<RoleName>,
    content: Parts<Part>,
    summary: Parts<Part>,
    output: Parts<Part>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Message,
    Reasoning,
    FunctionCall,
    FunctionCallOutput,
    ItemReference,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

type Part = content::Part<String>;

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self {
            role: Some(RoleName::User),
            content: Parts(vec![text.into()]),
            ..Self::default()
        }
    }
}

pub fn no_state(param: impl Display) -> ApiError {
    ApiError::invalid(
        param,
        "this server keeps no state",
        "send the whole conversation in `input`, with each answer's `output` items",
    )
}

pub fn messages(instructions: Option<String>, items: Vec<Item>) -> Result<Vec<Message>, ApiError> {
    let mut messages = Vec::from_iter(
        instructions
            .filter(|text| !text.is_empty())
            .map(Message::system),
    );
    for (index, item) in items.into_iter().enumerate() {
        let next = item.into_message(&format!("input[{index}]"))?;
        match messages.pop() {
            // One answer is several items, and many templates take only one system message.
            Some(last)
                if last.role == next.role
                    && [Role::Assistant, Role::System].contains(&last.role) =>
            {
                messages.push(join(last, next))
            }
            last => messages.extend(last.into_iter().chain([next])),
        }
    }
    Ok(messages)
}

fn join(mut first: Message, second: Message) -> Message {
    if !first.content.is_empty() && !second.content.is_empty() {
        first.content += "\n\n";
    }
    let shifted = second
        .pictures
        .into_iter()
        .map(|(place, picture)| (first.content.len() + place, picture));
    first.pictures.extend(shifted);
    first.reasoning += &second.reasoning;
    first.tool_calls.extend(second.tool_calls);
    first.text(&second.content)
}

impl Item {
    fn into_message(self, param: &str) -> Result<Message, ApiError> {
        let needed = |value: Option<String>, field: &str| {
            value.ok_or_else(|| ApiError::invalid(param, format!("it has no `{field}`"), "add one"))
        };
        let mut message = Message::assistant("");
        match (self.r#type, self.role) {
            (None | Some(Kind::Message), Some(role)) => {
                message = read(role.into(), self.content, param)?
            }
            (Some(Kind::Message), None) => {
                return Err(ApiError::invalid(param, "it has no `role`", "add one"));
            }
            (None | Some(Kind::ItemReference), _) => return Err(no_state(param)),
            (Some(Kind::Reasoning), _) => {
                let parts = if self.content.0.is_empty() {
                    self.summary
                } else {
                    self.content
                };
                message.reasoning = read(Role::Assistant, parts, param)?.content;
            }
            (Some(Kind::FunctionCall), _) => {
                let (id, name) = (needed(self.call_id, "call_id")?, needed(self.name, "name")?);
                message.tool_calls.push(ToolCall::new(
                    id,
                    name,
                    needed(self.arguments, "arguments")?,
                ));
            }
            (Some(Kind::FunctionCallOutput), _) => {
                message = read(Role::Tool, self.output, param)?;
                message.tool_call_id = Some(needed(self.call_id, "call_id")?);
            }
        }
        Ok(message)
    }
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::System => Self::System,
            RoleName::User => Self::User,
            RoleName::Assistant => Self::Assistant,
        }
    }
}

fn read(role: Role, parts: Parts<Part>, param: &str) -> Result<Message, ApiError> {
    let pieces: Result<Vec<_>, _> = parts
        .0
        .into_iter()
        .map(|part| part.into_piece(param))
        .collect();
    Ok(content::message(role, pieces?))
}

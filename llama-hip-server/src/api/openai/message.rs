//! From OpenAI's form of a message to the library's.

use std::collections::HashSet;

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::content::{self, Parts, Piece, Unreadable};
use crate::api::fields::is_empty;
use crate::api::tools::Invocation;
use crate::error::ApiError;

#[derive(Deserialize)]
#[serde(expecting = "a message, with a role and content")]
pub struct InputMessage {
    role: RoleName,
    name: Option<String>,
    #[serde(default)]
    content: Parts<ContentPart>,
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

type ContentPart = content::Part<Address>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an object with a url")]
enum Address {
    Wrapped { url: String },
    Plain(String),
}

#[derive(Deserialize)]
pub struct Call {
    id: Option<String>,
    function: Invocation,
}

/// Those of the message at `index`. One that has no id gets its place as one.
pub fn calls(index: usize, calls: Option<Vec<Call>>) -> Vec<ToolCall> {
    let numbered = |(place, call): (usize, Call)| {
        let id = call.id.filter(|id| !id.is_empty());
        (call.function).into_call(id.unwrap_or_else(|| format!("c{index:04}n{place:03}")))
    };
    calls
        .into_iter()
        .flatten()
        .enumerate()
        .map(numbered)
        .collect()
}

pub fn messages(turns: Vec<InputMessage>, has_tools: bool) -> Result<Vec<Message>, ApiError> {
    let count = turns.len();
    let assistants = turns.iter().filter(|turn| turn.role == RoleName::Assistant);
    let assistants: HashSet<_> = assistants.filter_map(|turn| turn.name.as_ref()).collect();
    let names_assistants = assistants.len() > 1;
    let convert = |(index, turn): (usize, InputMessage)| {
        for (field, fix) in [
            ("function_call", "send it in `tool_calls`"),
            ("audio", "send text"),
            ("images", "send them as `image_url` parts"),
        ] {
            if turn.others.get(field).is_some_and(|it| !is_empty(it)) {
                let param = format!("messages[{index}].{field}");
                return Err(ApiError::invalid(param, "it is not supported", fix));
            }
        }
        let is_last_question = index + 1 == count && turn.role == RoleName::User;
        turn.into_message(
            index,
            names_assistants,
            Unreadable::of(is_last_question, has_tools),
        )
    };
    turns.into_iter().enumerate().map(convert).collect()
}

impl InputMessage {
    /// Whether it asks to be continued, as DeepSeek's, Mistral's and Moonshot's clients do.
    pub fn is_unfinished(&self) -> bool {
        let is_set = |field| self.others.get(field).is_some_and(|value| value == true);
        is_set("prefix") || is_set("partial")
    }

    fn into_message(
        self,
        index: usize,
        names_assistants: bool,
        unreadable: Unreadable,
    ) -> Result<Message, ApiError> {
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
        let piece = |(place, part): (usize, ContentPart)| {
            unreadable.settle(part.into_piece(format_args!("messages[{index}].content[{place}]")))
        };
        let mut pieces = self
            .content
            .0
            .into_iter()
            .enumerate()
            .map(piece)
            .collect::<Result<Vec<_>, _>>()?;
        pieces.extend(
            self.refusal
                .filter(|text| !text.is_empty())
                .map(Piece::Text),
        );
        match (name, pieces.first_mut()) {
            (Some(name), Some(Piece::Text(first))) => first.insert_str(0, &format!("{name}: ")),
            (Some(name), Some(_)) => pieces.insert(0, Piece::Text(format!("{name}: "))),
            _ => {}
        }

        let mut message = content::message(role, pieces);
        let others = ["reasoning", "thinking"].map(|field| self.others.get(field)?.as_str());
        let mut thoughts = [self.reasoning_content.as_deref()]
            .into_iter()
            .chain(others);
        let reasoning = thoughts.find_map(|text| text.filter(|text| !text.is_empty()));
        message.reasoning = reasoning.unwrap_or_default().into();
        message.tool_call_id = self.tool_call_id;
        message.tool_calls = calls(index, self.tool_calls);
        Ok(message)
    }
}

impl AsRef<str> for Address {
    fn as_ref(&self) -> &str {
        let (Self::Wrapped { url } | Self::Plain(url)) = self;
        url
    }
}

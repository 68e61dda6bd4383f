//! From Anthropic's content blocks to the library's messages.

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::serve::api::content::{self, Parts, Piece};
use crate::serve::error::ApiError;

/// Claude Code opens its instructions with a line that differs in each request, which would defeat the caches.
const BILLING_LINE: &str = "x-anthropic-billing-header";

#[derive(Deserialize)]
pub struct Turn {
    role: RoleName,
    content: Parts<Block>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    User,
    Assistant,
    System,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Image {
        source: Source,
    },
    Document {
        source: Source,
    },
    Thinking {
        thinking: String,
    },
    RedactedThinking {},
    ToolUse {
        id: String,
        name: String,
        input: Map<String, Value>,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        content: Parts<Block>,
        is_error: Option<bool>,
    },
}

#[derive(Deserialize)]
pub struct Source {
    r#type: String,
    #[serde(default, alias = "url")]
    data: String,
}

impl From<String> for Block {
    fn from(text: String) -> Self {
        Self::Text { text }
    }
}

/// Turns in a row with one role are one turn, as in Anthropic's API.
pub fn messages(mut system: Parts<Block>, turns: Vec<Turn>) -> Result<Vec<Message>, ApiError> {
    system
        .0
        .retain(|block| !matches!(block, Block::Text { text } if text.starts_with(BILLING_LINE)));
    let (mut messages, mut draft) = (Vec::new(), Draft::new(Role::System));
    for block in system.0 {
        draft.pieces.push(piece(block, "system")?);
    }
    for (index, turn) in turns.into_iter().enumerate() {
        let role = match turn.role {
            RoleName::User => Role::User,
            RoleName::Assistant => Role::Assistant,
            RoleName::System => Role::System,
        };
        if role != draft.role {
            messages.extend(std::mem::replace(&mut draft, Draft::new(role)).finish());
        }
        for (place, block) in turn.content.0.into_iter().enumerate() {
            draft.add(
                block,
                &format!("messages[{index}].content[{place}]"),
                &mut messages,
            )?;
        }
    }
    messages.extend(draft.finish());
    Ok(messages)
}

struct Draft {
    role: Role,
    pieces: Vec<Piece>,
    reasoning: String,
    calls: Vec<ToolCall>,
}

impl Draft {
    fn new(role: Role) -> Self {
        Self {
            role,
            pieces: Vec::new(),
            reasoning: String::new(),
            calls: Vec::new(),
        }
    }

    /// A tool's result is a message of its own, before whatever the person added to it.
    fn add(
        &mut self,
        block: Block,
        param: &str,
        messages: &mut Vec<Message>,
    ) -> Result<(), ApiError> {
        match block {
            Block::Thinking { thinking } => self.reasoning += &thinking,
            Block::RedactedThinking {} => {}
            Block::ToolUse { id, name, input } => {
                self.calls
                    .push(ToolCall::new(id, name, Value::from(input).to_string()))
            }
            Block::ToolResult {
                tool_use_id,
                content,
                is_error,
            } => {
                let mut pieces = Vec::from_iter(
                    (is_error == Some(true)).then(|| Piece::Text("The tool failed:".into())),
                );
                for block in content.0 {
                    pieces.push(piece(block, param)?);
                }
                let mut result = content::message(Role::Tool, pieces);
                result.tool_call_id = Some(tool_use_id);
                messages.push(result);
            }
            block => self.pieces.push(piece(block, param)?),
        }
        Ok(())
    }

    fn finish(self) -> Option<Message> {
        let is_empty = self.pieces.is_empty() && self.reasoning.is_empty() && self.calls.is_empty();
        let mut message = content::message(self.role, self.pieces);
        (message.reasoning, message.tool_calls) = (self.reasoning, self.calls);
        (!is_empty).then_some(message)
    }
}

fn piece(block: Block, param: &str) -> Result<Piece, ApiError> {
    match block {
        Block::Text { text } => Ok(Piece::Text(text)),
        Block::Image { source } => Piece::picture(&source.data, param),
        Block::Document { source } if source.r#type == "text" => Ok(Piece::Text(source.data)),
        _ => Err(ApiError::invalid(
            param,
            "it is neither text nor a picture",
            "send its text",
        )),
    }
}

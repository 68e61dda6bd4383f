//! From Anthropic's turns to the library's messages.

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::block;
use super::toolbox::Toolbox;
use crate::api::content::json::{elements, parse, text};
use crate::api::content::{self, Piece, Unreadable};
use crate::api::tools::arguments_text;
use crate::error::ApiError;

/// Claude Code opens its instructions with a line that differs in each request, which would defeat the caches.
const BILLING_LINE: &str = "x-anthropic-billing-header";

/// All but its content.
#[derive(Deserialize)]
#[serde(expecting = "a message, with a role and content")]
pub struct InputMessage {
    role: RoleName,
    clear_at: Option<String>,
    output_config: Option<Config>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    User,
    Assistant,
    System,
}

#[derive(Deserialize)]
struct Config {
    effort: Option<String>,
}

#[derive(Deserialize)]
struct ToolUseBlock<'a> {
    id: &'a str,
    name: &'a str,
}

/// The level of reasoning that the latest turn has set.
pub fn effort(turns: &[InputMessage]) -> Option<&str> {
    (turns.iter().rev()).find_map(|turn| turn.output_config.as_ref()?.effort.as_deref())
}

/// `turns` were read from `values`. Turns in a row with one role are one turn, as in Anthropic's API.
pub fn messages(
    system: &Value,
    turns: &[InputMessage],
    values: &Value,
    toolbox: &mut Toolbox,
) -> Result<Vec<Message>, ApiError> {
    let mut reader = Reader {
        messages: Vec::new(),
        draft: Draft::new(Role::System),
        instructions: 0,
        toolbox,
    };
    for (block, param) in elements(system, "system") {
        let words = block.as_str().unwrap_or(text(block, "text"));
        match words.strip_prefix(BILLING_LINE) {
            None => reader.add(block, &param, Unreadable::Noted)?,
            Some(line) => {
                let rest = line.split_once('\n').map(|(_, rest)| rest.to_owned());
                reader.draft.pieces.extend(rest.map(Piece::Text));
            }
        }
    }
    reader.instructions = usize::from(!reader.draft.is_empty());
    let last_question = turns.iter().rposition(|turn| turn.role == RoleName::User);
    let mut follows_picture = false;
    for (index, turn) in turns.iter().enumerate() {
        let role = match turn.role {
            RoleName::User => Role::User,
            RoleName::Assistant => Role::Assistant,
            RoleName::System => Role::System,
        };
        if turn.clear_at.as_deref() == Some("next_user_message") && Some(index) < last_question {
            continue;
        }
        // A picture that was refused must not become a part of the next question.
        if role != reader.draft.role || follows_picture {
            follows_picture = false;
            reader.begin(role);
        }
        let is_last_question = role == Role::User && index + 1 == turns.len();
        let param = format!("messages[{index}].content");
        let blocks = elements(&values[index]["content"], &param);
        // Without it, the answer before it would be continued.
        if blocks.len() == 0 && role == Role::User && reader.draft.is_empty() {
            reader.draft.pieces.push(Piece::Text(String::new()));
        }
        for (block, param) in blocks {
            let unreadable = Unreadable::of(is_last_question, !reader.toolbox.is_empty());
            reader.add(block, &param, unreadable)?;
            follows_picture |= matches!(reader.draft.pieces.last(), Some(Piece::Picture(_)));
        }
    }
    reader.begin(Role::User);
    Ok(reader.messages)
}

struct Reader<'a> {
    messages: Vec<Message>,
    draft: Draft,
    /// How many of the messages come from `system`.
    instructions: usize,
    toolbox: &'a mut Toolbox,
}

impl Reader<'_> {
    fn begin(&mut self, role: Role) {
        let draft = std::mem::replace(&mut self.draft, Draft::new(role));
        self.messages.extend(draft.finish());
    }

    fn add(&mut self, block: &Value, param: &str, unreadable: Unreadable) -> Result<(), ApiError> {
        match text(block, "type") {
            "thinking" => self.draft.reasoning += text(block, "thinking"),
            // Only Anthropic can read the first, and the second marks a change of its models.
            "redacted_thinking" | "fallback" => {}
            "tool_addition" | "tool_removal" => self.toolbox.change(block, param)?,
            "compaction" => self.compact(block, param)?,
            kind if kind.ends_with("tool_use") && self.draft.role == Role::Assistant => {
                let ToolUseBlock { id, name } = parse(block, param)?;
                self.toolbox.load(name);
                let call = ToolCall::new(id, name, arguments_text(&block["input"]));
                self.draft.calls.push(call);
            }
            kind if kind.ends_with("tool_result") => self.add_result(block, param)?,
            _ => block::read(block, param, unreadable, &mut self.draft.pieces)?,
        }
        Ok(())
    }

    /// A result is a message of its own, before whatever the person added to it.
    fn add_result(&mut self, result: &Value, param: &str) -> Result<(), ApiError> {
        // A tool that Anthropic ran has its result amid the answer.
        if self.draft.role == Role::Assistant {
            self.begin(Role::Assistant);
        }
        let has_failed = result["is_error"] == true || result["status"] == "failed";
        let mut pieces = Vec::from_iter(has_failed.then(|| Piece::Text("The tool failed:".into())));
        for (block, param) in elements(&result["content"], &format!("{param}.content")) {
            if block["type"] == "tool_reference" {
                self.toolbox.load(text(block, "tool_name"));
            }
            block::read(block, &param, Unreadable::Noted, &mut pieces)?;
        }
        let mut message = content::message(Role::Tool, pieces);
        message.tool_call_id = result["tool_use_id"].as_str().map(String::from);
        self.messages.push(message);
        Ok(())
    }

    /// A summary stands for all the turns before it. One that failed has no content.
    fn compact(&mut self, block: &Value, param: &str) -> Result<(), ApiError> {
        if let Some(summary) = block["content"].as_str() {
            self.begin(self.draft.role);
            self.messages.truncate(self.instructions);
            self.messages.push(content::summary(summary));
        }
        for (change, param) in elements(&block["tool_changes"], &format!("{param}.tool_changes")) {
            self.toolbox.change(change, &param)?;
        }
        Ok(())
    }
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

    fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.reasoning.is_empty() && self.calls.is_empty()
    }

    fn finish(self) -> Option<Message> {
        (!self.is_empty()).then(|| {
            let mut message = content::message(self.role, self.pieces);
            (message.reasoning, message.tool_calls) = (self.reasoning, self.calls);
            message
        })
    }
}

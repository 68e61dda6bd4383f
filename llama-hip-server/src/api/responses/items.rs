//! From a response's input items to the library's messages.

use llama_hip::{Message, Role, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::store::Recall;
use super::toolbox::{Origin, Toolbox};
use super::{custom, foreign, sealed};
use crate::api::content::json::{elements, parse, readable, text};
use crate::api::content::{self, Part, Piece, Unreadable};
use crate::api::tools::arguments_text;
use crate::error::ApiError;

/// A message may leave its type out, and so may a reference.
#[derive(Deserialize)]
#[serde(expecting = "a message, a call, its output or another item")]
struct Item<'a> {
    r#type: Option<&'a str>,
    role: Option<RoleName>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoleName {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
struct Call<'a> {
    call_id: &'a str,
    name: &'a str,
    namespace: Option<&'a str>,
}

#[derive(Deserialize)]
struct Reference<'a> {
    id: &'a str,
}

/// What the items so far come to.
#[derive(Default)]
pub struct History {
    pub messages: Vec<Message>,
    pub toolbox: Toolbox,
    pub recall: Recall,
    /// These two replace the request's own.
    pub effort: Option<Value>,
    pub format: Option<Value>,
    /// The last item asks for a summary of the others.
    pub wants_summary: bool,
}

impl History {
    pub fn add(&mut self, item: &Value, param: &str, is_last: bool) -> Result<(), ApiError> {
        if let Value::String(question) = item {
            self.push(Message::user(question));
            return Ok(());
        }
        let Item { r#type: kind, role } = parse(item, param)?;
        match (kind, role) {
            (None | Some("message"), Some(role)) => {
                let role = Role::from(role);
                let unreadable =
                    Unreadable::of(is_last && role == Role::User, !self.toolbox.is_empty());
                self.push(read(role, item, "content", param, unreadable)?);
            }
            (None | Some("item_reference"), _) if kind.is_some() || item.get("id").is_some() => {
                let Reference { id } = parse(item, param)?;
                let item = self.recall.item(id, param)?;
                self.add(&item, param, false)?;
            }
            (None | Some("message"), _) => {
                return Err(ApiError::invalid(param, "it has no `role`", "add one"));
            }
            (Some("compaction_trigger"), _) => self.wants_summary = is_last,
            (Some(kind), _) => self.add_typed(kind, item, param)?,
        }
        Ok(())
    }

    fn add_typed(&mut self, kind: &str, item: &Value, param: &str) -> Result<(), ApiError> {
        let (tools, noted) = (format!("{param}.tools"), Unreadable::Noted);
        match kind {
            "reasoning" => {
                let mut message = Message::assistant("");
                message.reasoning = reasoning(item, param)?;
                if !message.reasoning.is_empty() {
                    self.push(message);
                }
            }
            "function_call" | "custom_tool_call" => {
                let call: Call<'_> = parse(item, param)?;
                let arguments = match kind {
                    "function_call" => arguments_text(&item["arguments"]),
                    _ => custom::arguments(text(item, "input")),
                };
                let name = self.toolbox.called(call.namespace, call.name);
                self.push_call(ToolCall::new(call.call_id, name, arguments));
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.push_result(item, read(Role::Tool, item, "output", param, noted)?);
            }
            "additional_tools" => {
                self.toolbox
                    .define_all(&item["tools"], Origin::History, &tools)?
            }
            "tool_search_output" => {
                self.toolbox
                    .define_all(&item["tools"], Origin::Search, &tools)?;
                self.push_result(item, Message::new(Role::Tool, self.found(&item["tools"])));
            }
            "configuration_update" => {
                let set = |pointer| item.pointer(pointer).filter(|it| !it.is_null()).cloned();
                self.effort = set("/reasoning/effort").or(self.effort.take());
                self.format = set("/text/format").or(self.format.take());
                self.toolbox.update(&item["tools"], &tools)?;
            }
            "compaction" | "compaction_summary" | "context_compaction" => {
                let summary = sealed::open(text(item, "encrypted_content"));
                let lost = "[It cannot be shown, as another server has encrypted it]";
                self.push(content::summary(summary.unwrap_or(lost)));
            }
            // From another of Codex's agents. Its text names the sender.
            "agent_message" => self.push(read(Role::User, item, "content", param, noted)?),
            _ if kind.ends_with("_call") || kind == "program" => {
                let name = item["name"]
                    .as_str()
                    .unwrap_or(kind.trim_end_matches("_call"));
                self.push_call(ToolCall::new(call_id(item), name, foreign::arguments(item)));
                if item.get("call_id").is_none() && kind != "tool_search_call" {
                    self.push_outcome(item, param)?;
                }
            }
            _ if kind.ends_with("_output") => self.push_outcome(item, param)?,
            _ => self.push(Message::user(readable(item).to_string())),
        }
        Ok(())
    }

    /// The tools themselves are shown with the others.
    fn found(&self, tools: &Value) -> String {
        let mut names = Vec::new();
        for (tool, _) in elements(tools, "") {
            match tool["tools"]
                .as_array()
                .filter(|_| tool["type"] == "namespace")
            {
                Some(members) => names.extend(members.iter().map(|member| {
                    self.toolbox
                        .function(tool["name"].as_str(), text(member, "name"))
                })),
                None => names.extend(tool["name"].as_str().map(String::from)),
            }
        }
        match names.is_empty() {
            true => "No tool was found.".into(),
            false => format!("Tools found: {}", names.join(", ")),
        }
    }

    fn push_call(&mut self, call: ToolCall) {
        let mut message = Message::assistant("");
        message.tool_calls.push(call);
        self.push(message);
    }

    fn push_outcome(&mut self, item: &Value, param: &str) -> Result<(), ApiError> {
        let outcome = Unreadable::Noted.settle(foreign::outcome(item, param))?;
        self.push_result(item, content::message(Role::Tool, [outcome]));
        Ok(())
    }

    fn push_result(&mut self, item: &Value, mut result: Message) {
        result.tool_call_id = Some(call_id(item).into());
        self.push(result);
    }

    /// One answer is several items, and many templates take only one system message.
    pub fn push(&mut self, next: Message) {
        let joins = [Role::Assistant, Role::System].contains(&next.role);
        let Some(last) = self
            .messages
            .last_mut()
            .filter(|last| joins && last.role == next.role)
        else {
            return self.messages.push(next);
        };
        for (text, more) in [
            (&mut last.content, &next.content),
            (&mut last.reasoning, &next.reasoning),
        ] {
            if !text.is_empty() && !more.is_empty() {
                *text += "\n\n";
            }
        }
        let start = last.content.len();
        let pictures = next.pictures.into_iter();
        last.pictures
            .extend(pictures.map(|(place, picture)| (start + place, picture)));
        last.content += &next.content;
        last.reasoning += &next.reasoning;
        last.tool_calls.extend(next.tool_calls);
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

/// The items of some tools have only an id of their own.
fn call_id(item: &Value) -> &str {
    item["call_id"].as_str().unwrap_or(text(item, "id"))
}

/// Clients keep different fields of it. The summary says least.
fn reasoning(item: &Value, param: &str) -> Result<String, ApiError> {
    let field = |name| read(Role::Assistant, item, name, param, Unreadable::Noted);
    let content = field("content")?.content;
    Ok(match sealed::open(text(item, "encrypted_content")) {
        _ if !content.is_empty() => content,
        Some(sealed) => sealed.into(),
        None => field("summary")?.content,
    })
}

fn read(
    role: Role,
    item: &Value,
    field: &str,
    param: &str,
    unreadable: Unreadable,
) -> Result<Message, ApiError> {
    let piece = |(part, param): (&Value, String)| match part {
        Value::String(text) => Ok(Piece::Text(text.clone())),
        _ if part["type"] == "encrypted_content" => Ok(Piece::Text(
            sealed::argument(text(part, "encrypted_content")).into(),
        )),
        // A tool's own JSON, which its client has not made into text.
        _ if role == Role::Tool
            && !["type", "text", "image_url"]
                .iter()
                .any(|key| part.get(key).is_some()) =>
        {
            Ok(Piece::Text(part.to_string()))
        }
        _ => unreadable.settle(parse::<Part<String>>(part, &param)?.into_piece(&param)),
    };
    let pieces: Result<Vec<_>, _> = elements(&item[field], &format!("{param}.{field}"))
        .map(piece)
        .collect();
    Ok(content::message(role, pieces?))
}

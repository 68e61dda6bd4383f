//! From the blocks of an answer to a response's output items.

use serde_json::{Value, json};

use super::request::Context;
use super::store::Id;
use super::toolbox::Style;
use super::{custom, sealed};
use crate::api::blocks::{Block, Kind};
use crate::api::tools::arguments_object;

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    InProgress,
    Completed,
    Incomplete,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Incomplete => "incomplete",
        }
    }

    /// Of a block that has ended. A call is whole if its arguments are, whatever came next.
    pub fn of(block: &Block, is_cut: bool) -> Self {
        let is_whole = match block.kind {
            Kind::Call { .. } => arguments_object(&block.text).is_some(),
            _ => !is_cut,
        };
        if is_whole {
            Self::Completed
        } else {
            Self::Incomplete
        }
    }
}

/// `None` for what is not a call.
pub fn style(kind: &Kind, context: &Context) -> Option<Style> {
    match kind {
        Kind::Call { name, .. } => Some(
            context
                .targets
                .get(name)
                .map_or(Style::Function, |it| it.style),
        ),
        _ => None,
    }
}

pub fn item_id(response: Id, index: usize, kind: &Kind, context: &Context) -> String {
    let prefix = match (kind, style(kind, context)) {
        (Kind::Reasoning, _) => "rs",
        (_, None) => "msg",
        (_, Some(Style::Function)) => "fc",
        (_, Some(Style::Custom)) => "ctc",
        (_, Some(Style::Search)) => "tsc",
        (_, Some(Style::Shell)) => "sh",
        (_, Some(Style::LocalShell)) => "lsh",
        (_, Some(Style::Patch)) => "apc",
    };
    response.item(prefix, index)
}

/// It has no content while it is in progress.
pub fn item(response: Id, index: usize, block: &Block, status: Status, context: &Context) -> Value {
    let text = (status != Status::InProgress).then_some(block.text.as_str());
    let content = || Vec::from_iter(text.map(|text| part(&block.kind, text)));
    let mut item = match &block.kind {
        Kind::Reasoning => json!({"type": "reasoning", "summary": [], "content": content()}),
        Kind::Text => json!({"type": "message", "role": "assistant", "content": content()}),
        Kind::Call { id, name } => call(id, name, text.unwrap_or_default(), context),
    };
    if let Some(text) = text.filter(|_| block.kind == Kind::Reasoning && context.seals_reasoning) {
        item["encrypted_content"] = sealed::seal(text).into();
    }
    item["id"] = item_id(response, index, &block.kind, context).into();
    item["status"] = status.name().into();
    item
}

/// A call whose item would need whole arguments, and lacks them, is given as a function's.
fn call(id: &str, function: &str, arguments: &str, context: &Context) -> Value {
    let target = context.targets.get(function);
    let name = target.map_or(function, |target| &target.name);
    let style = target.map_or(Style::Function, |target| target.style);
    let mut item = match (style, arguments_object(arguments)) {
        (Style::Custom, _) => {
            json!({"type": "custom_tool_call", "name": name, "input": custom::input(arguments)})
        }
        (Style::Search, Some(arguments)) => {
            json!({"type": "tool_search_call", "execution": "client", "arguments": arguments})
        }
        (Style::Shell, Some(action)) => json!({"type": "shell_call", "action": action}),
        (Style::LocalShell, Some(mut action)) => {
            action.insert("type".into(), "exec".into());
            action.entry("env").or_insert(json!({}));
            json!({"type": "local_shell_call", "action": action})
        }
        (Style::Patch, Some(operation)) => {
            json!({"type": "apply_patch_call", "operation": operation})
        }
        _ => json!({"type": "function_call", "name": name, "arguments": arguments}),
    };
    item["call_id"] = id.into();
    if let Some(namespace) = target.and_then(|target| target.namespace.as_deref()) {
        item["namespace"] = namespace.into();
    }
    item
}

pub fn part(kind: &Kind, text: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "reasoning_text", "text": text}),
        _ => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
    }
}

pub fn compaction(response: Id, summary: &str) -> Value {
    json!({"type": "compaction", "id": response.item("cmp", 0), "encrypted_content": sealed::seal(summary)})
}

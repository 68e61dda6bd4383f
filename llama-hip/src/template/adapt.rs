//! Rewrites a conversation so that the template shows all of it. A form that the template can show is left alone.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::compiled::{CompiledTemplate, MessagePattern};
use super::{Message, Role, Tool, ToolCall};

impl CompiledTemplate {
    pub(crate) fn adapt(&self, mut messages: Vec<Message>, tools: &[Tool]) -> Vec<Message> {
        // Nothing can be learnt of a template that needs the caller's variables.
        if !self.shows(MessagePattern::Question) {
            return messages;
        }
        if !tools.is_empty()
            && !self.shows(MessagePattern::ToolList)
            && self.shows(MessagePattern::Call)
        {
            list_tools(&mut messages, tools);
        }
        if messages
            .iter()
            .any(|message| message.role == Role::Tool || !message.tool_calls.is_empty())
        {
            messages = if self.shows(MessagePattern::Call) {
                self.adapt_calls(messages)
            } else {
                spell_calls(messages)
            };
        }
        let mut adapted: Vec<Message> = Vec::with_capacity(messages.len());
        let opening_system = match messages.last() {
            Some(last) if last.role == Role::Tool => MessagePattern::SystemBeforeResult,
            _ => MessagePattern::System,
        };
        let mut is_start = true;
        for mut message in messages {
            is_start &= adapted.last().is_none_or(is_system);
            // Where a template has no place for reasoning, it must not take the text's.
            if !message.reasoning.is_empty() && !self.shows(MessagePattern::Reasoning) {
                message.reasoning.clear();
            }
            if is_system(&message)
                && !self.shows(if is_start {
                    opening_system
                } else {
                    MessagePattern::LateSystem
                })
            {
                message.role = Role::User;
            }
            let Some(last) = adapted
                .last_mut()
                .filter(|last| self.must_join(last, &message, is_start))
            else {
                if message.role == Role::Assistant
                    && is_start
                    && !self.shows(MessagePattern::AssistantFirst)
                {
                    adapted.push(Message::user(""));
                } else if message.role == Role::User
                    && adapted.last().is_some_and(|last| last.role == Role::Tool)
                    && !self.shows(MessagePattern::UserAfterResult)
                {
                    adapted.push(Message::assistant("."));
                }
                adapted.push(message);
                continue;
            };
            join(&mut last.content, &message.content);
            join(&mut last.reasoning, &message.reasoning);
        }
        adapted
    }

    fn must_join(&self, last: &Message, next: &Message, is_start: bool) -> bool {
        let form = match next.role {
            _ if last.role != next.role
                || !last.tool_calls.is_empty()
                || !next.tool_calls.is_empty() =>
            {
                return false;
            }
            Role::System if is_start => MessagePattern::SeveralSystems,
            Role::User => MessagePattern::RepeatedUser,
            Role::Assistant => MessagePattern::RepeatedAssistant,
            Role::System | Role::Tool => return false,
        };
        !self.shows(form)
    }

    fn adapt_calls(&self, mut messages: Vec<Message>) -> Vec<Message> {
        if !self.shows(MessagePattern::AnyCallId) {
            number_calls(&mut messages);
        }
        let mut adapted = Vec::with_capacity(messages.len());
        // Calls that wait to be put before their results, one to a message.
        let mut deferred = Vec::new();
        // Text for which only the next result has a place.
        let mut displaced = String::new();
        for mut message in messages {
            let answers = |call: &ToolCall| Some(&call.id) == message.tool_call_id.as_ref();
            let due = match message.role {
                Role::Tool => Vec::from_iter(
                    deferred
                        .iter()
                        .position(answers)
                        .map(|at| deferred.remove(at)),
                ),
                _ => std::mem::take(&mut deferred),
            };
            adapted.extend(due.into_iter().map(lone_call));
            if message.role == Role::Tool && !displaced.is_empty() {
                join(&mut displaced, &message.content);
                message.content = std::mem::take(&mut displaced);
            }
            if !message.tool_calls.is_empty()
                && !message.content.is_empty()
                && !self.shows(MessagePattern::TextBesideCall)
            {
                let text = std::mem::take(&mut message.content);
                if self.shows(MessagePattern::TextBeforeCall) {
                    adapted.push(Message::assistant(text));
                } else {
                    join(&mut displaced, &text);
                }
            }
            let has_all = !(message.tool_calls.is_empty()
                || message.content.is_empty()
                || message.reasoning.is_empty());
            if has_all
                && self.shows(MessagePattern::Reasoning)
                && !self.shows(MessagePattern::ReasonedTextBesideCall)
            {
                join(&mut message.reasoning, &message.content);
                message.content = std::mem::take(&mut message.reasoning);
            }
            if message.tool_calls.len() > 1 && !self.shows(MessagePattern::ParallelCalls) {
                deferred = message.tool_calls.split_off(1);
            }
            adapted.push(message);
        }
        adapted.extend(deferred.into_iter().map(lone_call));
        adapted
    }
}

fn is_system(message: &Message) -> bool {
    message.role == Role::System
}

fn join(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}

/// For a template that writes calls but leaves it to the system prompt to say which tools there are.
fn list_tools(messages: &mut Vec<Message>, tools: &[Tool]) {
    if !messages.first().is_some_and(is_system) {
        messages.insert(0, Message::system(""));
    }
    let list = Value::from_iter(tools.iter().map(Tool::definition));
    let text = format!("You can call these tools:\n{list}");
    join(&mut messages[0].content, &text);
}

fn lone_call(call: ToolCall) -> Message {
    Message {
        tool_calls: vec![call],
        ..Message::assistant("")
    }
}

/// Mistral's templates take only ids of nine letters and digits.
fn number_calls(messages: &mut [Message]) {
    let mut numbers = HashMap::new();
    for message in messages {
        for id in (message.tool_calls.iter_mut().map(|call| &mut call.id))
            .chain(&mut message.tool_call_id)
        {
            if id.len() != 9 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                let next = numbers.len();
                *id = format!("{:09}", numbers.entry(std::mem::take(id)).or_insert(next));
            }
        }
    }
}

/// For a template with no place for calls: they become the assistant's text, and their results the user's.
fn spell_calls(mut messages: Vec<Message>) -> Vec<Message> {
    for message in &mut messages {
        for call in std::mem::take(&mut message.tool_calls) {
            let call = json!({"name": call.name, "arguments": call.argument_values()});
            join(&mut message.content, &call.to_string());
        }
        if message.role == Role::Tool {
            *message = Message::user(std::mem::take(&mut message.content));
        }
    }
    messages
}

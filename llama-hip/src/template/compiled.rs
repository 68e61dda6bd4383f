//! A compiled template, and the forms of conversation that it can show.

use std::sync::OnceLock;

use serde_json::json;

use super::request::RenderRequest;
use super::{Message, Tool, ToolCall, ToolChoice};
use crate::native::{Budget, Template};

const TOOL: &str = "sampletool";

/// Forms that real clients send, and that some templates refuse or silently drop a part of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MessagePattern {
    Question,
    System,
    SeveralSystems,
    SystemBeforeResult,
    LateSystem,
    Reasoning,
    AssistantFirst,
    RepeatedUser,
    RepeatedAssistant,
    ToolList,
    Call,
    AnyCallId,
    ParallelCalls,
    TextBesideCall,
    ReasonedTextBesideCall,
    TextBeforeCall,
    UserAfterResult,
}

pub(crate) struct CompiledTemplate {
    pub(crate) template: Template,
    /// By form. Each is tried when it is first met.
    shown: [OnceLock<bool>; MessagePattern::UserAfterResult as usize + 1],
}

impl CompiledTemplate {
    pub(super) fn new(template: Template) -> Self {
        Self {
            template,
            shown: Default::default(),
        }
    }

    pub(super) fn shows(&self, form: MessagePattern) -> bool {
        *self.shown[form as usize]
            .get_or_init(|| self.try_out(form, RenderRequest::default()) == Some(true))
    }

    /// Whether a prompt with the variables and tools of `base` leaves even a lone question out.
    pub(crate) fn hides_messages(&self, base: RenderRequest<'_>) -> bool {
        !self.shows(MessagePattern::Question)
            && self.try_out(MessagePattern::Question, base) == Some(false)
    }

    /// Whether the template takes a lone question, under the variables of `base`.
    pub(super) fn renders(&self, base: RenderRequest<'_>) -> bool {
        self.try_out(MessagePattern::Question, base).is_some()
    }

    /// Whether the prompt for an example has each of its texts, under the variables of `base`.
    /// `None` if the template refuses it.
    fn try_out(&self, form: MessagePattern, base: RenderRequest<'_>) -> Option<bool> {
        let (messages, mut texts) = example(form);
        texts.extend((form == MessagePattern::ToolList).then(|| TOOL.to_owned()));
        let parameters = json!({"type": "object", "properties": {"a": {"type": "string", "description": "a"}}, "required": ["a"]});
        let tools = [Tool::new(TOOL, "f", parameters)];
        let has_calls = messages
            .iter()
            .any(|message| !message.tool_calls.is_empty());
        let request = RenderRequest {
            messages: &messages,
            tools: if has_calls || form == MessagePattern::ToolList {
                &tools
            } else {
                base.tools
            },
            tool_choice: ToolChoice::None,
            ..base
        };
        let prompt = request
            .render(&self.template, &Budget::to_prepare(None))
            .ok()?
            .prompt()
            .to_lowercase();
        Some(texts.iter().all(|text| prompt.contains(text)))
    }
}

/// A conversation of that form, and the texts in it.
fn example(form: MessagePattern) -> (Vec<Message>, Vec<String>) {
    // s system, u user, a assistant, e that with reasoning, r a result;
    // c a call, p two at once, t one with text, b one with both text and reasoning.
    let script = match form {
        MessagePattern::Question | MessagePattern::ToolList => "u",
        MessagePattern::System => "su",
        MessagePattern::SeveralSystems => "ssu",
        MessagePattern::SystemBeforeResult => "sucr",
        MessagePattern::Reasoning => "ueu",
        MessagePattern::LateSystem => "suasuaus",
        MessagePattern::AssistantFirst => "au",
        MessagePattern::RepeatedUser => "uu",
        MessagePattern::RepeatedAssistant => "uaau",
        MessagePattern::Call | MessagePattern::AnyCallId => "ucr",
        MessagePattern::ParallelCalls => "uprr",
        MessagePattern::TextBesideCall => "utr",
        MessagePattern::ReasonedTextBesideCall => "ubr",
        MessagePattern::TextBeforeCall => "uacrau",
        MessagePattern::UserAfterResult => "ucru",
    };
    let mut texts = Vec::new();
    let mut text = || {
        texts.push(format!("sample{}x", texts.len()));
        texts[texts.len() - 1].clone()
    };
    let id = |number: usize| match form {
        MessagePattern::AnyCallId => format!("call_{number}"),
        _ => format!("{number:09}"),
    };
    let (mut calls, mut results) = (0.., 0..);
    let message = |kind| {
        let mut message = match kind {
            's' => Message::system(text()),
            'u' => Message::user(text()),
            'a' | 'e' | 't' | 'b' => Message::assistant(text()),
            'r' => Message::tool_result(id(results.next().unwrap_or(0)), text()),
            _ => Message::assistant(""),
        };
        if "eb".contains(kind) {
            message.reasoning = "Because.".into();
        }
        let count = usize::from("cptb".contains(kind)) + usize::from(kind == 'p');
        let call = |number| ToolCall::new(id(number), TOOL, json!({"a": text()}).to_string());
        message.tool_calls = calls.by_ref().take(count).map(call).collect();
        message
    };
    (script.chars().map(message).collect(), texts)
}

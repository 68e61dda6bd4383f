//! Splits a streaming reply into answer, reasoning and tool calls.

use std::collections::{HashMap, VecDeque};

use llama_hip_schema::json;
use serde::de::IgnoredAny;

use crate::constraint::Check;
use crate::native::{ParsedReply, Turn};
use crate::sample::Rng;
use crate::text::Span;
use crate::{Cancel, Error, Event, FinishReason, Output, Result, ToolCall};

/// llama.cpp parses the whole reply each time. Waiting for it to grow by this fraction keeps the
/// total work linear, and delays nothing in the first few kilobytes.
const GROWTH_BETWEEN_PARSES: usize = 1024;

pub(crate) struct ReplyParser {
    turn: Turn,
    unparsed: Span,
    /// All of the text, for an error to carry.
    raw: String,
    /// The calls as far as events have shown them.
    calls: Vec<ToolCall>,
    expected: ReplyExpectations,
}

/// What the request says of its reply.
pub(crate) struct ReplyExpectations {
    /// The reasoning and the text of a message that is continued. They are in the parse, and not new.
    pub(crate) given: (String, String),
    /// The answer comes by another way, so text in the format is only a header's.
    pub(crate) is_constrained: bool,
    /// Raised to end the generation after its first call.
    pub(crate) after_first_call: Option<Cancel>,
    /// By tool, what its grammar could not enforce.
    pub(crate) checks: HashMap<String, Check>,
}

impl ReplyParser {
    pub(crate) fn new(turn: Turn, expected: ReplyExpectations) -> Self {
        Self {
            turn,
            unparsed: Span::default(),
            raw: String::new(),
            calls: Vec::new(),
            expected,
        }
    }

    /// Gives the reason, if the reply has ended.
    pub(crate) fn feed(
        &mut self,
        span: Span,
        mut finish: Option<FinishReason>,
        output: &mut Output,
        events: &mut VecDeque<Event>,
    ) -> Result<Option<FinishReason>> {
        self.raw += &span.text;
        self.unparsed.append(span);
        if finish.is_none() && self.unparsed.text.len() <= self.raw.len() / GROWTH_BETWEEN_PARSES {
            return Ok(None);
        }
        let Span { text, starts } = std::mem::take(&mut self.unparsed);
        let is_last = finish.is_some();
        let parsed = self.turn.feed(&text, &starts, is_last);
        let ParsedReply {
            text,
            reasoning,
            tool_calls,
        } = parsed.map_err(|failure| Error::Output {
            text: self.raw.clone(),
            reason: failure.reason,
            fix: "ask again, or check that the chat template is this model's",
        })?;

        let (given_reasoning, given_text) = &self.expected.given;
        let reasoning = after(given_reasoning, reasoning);
        events.extend(advance(&mut output.reasoning, reasoning, is_last).map(Event::Reasoning));
        if !self.expected.is_constrained {
            let text = after(given_text, text);
            events.extend(advance(&mut output.text, text, is_last).map(Event::Text));
        }
        if is_last {
            // What began as a call may have turned out to be text.
            self.calls.truncate(tool_calls.len());
        }
        let most_calls = if self.expected.after_first_call.is_some() {
            1
        } else {
            usize::MAX
        };
        // Until its arguments begin, a call's name may be incomplete.
        for (index, call) in tool_calls
            .into_iter()
            .take_while(|call| !call.arguments.is_empty())
            .take(most_calls)
            .enumerate()
        {
            if index == self.calls.len() {
                let id = if call.id.is_empty() {
                    new_call_id()
                } else {
                    call.id
                };
                events.push_back(Event::ToolCall {
                    index,
                    id: id.clone(),
                    name: call.name.clone(),
                });
                self.calls.push(ToolCall::new(id, call.name, ""));
            }
            let arguments = json::repair_strings(&call.arguments);
            let added = advance(&mut self.calls[index].arguments, arguments, is_last);
            events.extend(added.map(|text| Event::ToolArguments { index, text }));
        }
        let is_complete =
            |call: &ToolCall| serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        if let Some(stop) = &self.expected.after_first_call
            && self.calls.first().is_some_and(is_complete)
        {
            stop.cancel();
            finish = Some(FinishReason::Stop);
        }
        if finish.is_some() {
            (output.tool_calls, output.incomplete_calls) =
                self.calls.drain(..).partition(is_complete);
            for call in &output.tool_calls {
                let check = self.expected.checks.get(&call.name);
                check.map_or(Ok(()), |check| check.verify(&call.arguments))?;
            }
        }
        Ok(finish)
    }
}

/// What `parsed` has beyond the start that was given, of which a parser may trim either end.
fn after(given: &str, parsed: String) -> String {
    let rest = [given, given.trim_start()]
        .into_iter()
        .find_map(|given| parsed.strip_prefix(given));
    match rest {
        Some(rest) if rest.len() < parsed.len() => rest.to_owned(),
        None if given.trim_start().starts_with(&parsed) => String::new(),
        _ => parsed,
    }
}

/// Replaces `shown` with `parsed`, and gives what that added to its end.
fn advance(shown: &mut String, parsed: String, is_last: bool) -> Option<String> {
    // The parser holds back what may begin a marker, and must not give that twice.
    if !is_last && shown.starts_with(&parsed) {
        return None;
    }
    let added = parsed
        .strip_prefix(shown.as_str())
        .filter(|added| !added.is_empty())
        .map(str::to_owned);
    *shown = parsed;
    added
}

/// Nine letters and digits, since some templates take no other form.
fn new_call_id() -> String {
    format!("{:09x}", Rng::new(None).bits() >> 28)
}

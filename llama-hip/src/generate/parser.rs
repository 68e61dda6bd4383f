//! Splits a streaming reply into answer, reasoning and tool calls.

use std::collections::VecDeque;

use serde::de::IgnoredAny;

use crate::native::{ParsedReply, Turn};
use crate::sample::Rng;
use crate::text::Span;
use crate::{Error, Event, FinishReason, Output, Result, ToolCall};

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
}

impl ReplyParser {
    pub(crate) fn new(turn: Turn) -> Self {
        Self {
            turn,
            unparsed: Span::default(),
            raw: String::new(),
            calls: Vec::new(),
        }
    }

    pub(crate) fn feed(
        &mut self,
        span: Span,
        finish: Option<FinishReason>,
        output: &mut Output,
        events: &mut VecDeque<Event>,
    ) -> Result<()> {
        self.raw += &span.text;
        self.unparsed.append(span);
        if finish.is_none() && self.unparsed.text.len() <= self.raw.len() / GROWTH_BETWEEN_PARSES {
            return Ok(());
        }
        let Span { text, starts } = std::mem::take(&mut self.unparsed);
        // A reply that was cut short may not parse as a whole one, so its partial parse comes first.
        let partial = self.turn.feed(&text, &starts, false);
        let parsed = match finish {
            None => partial,
            Some(FinishReason::Stop) => self.turn.feed("", &[], true),
            Some(_) => self.turn.feed("", &[], true).or(partial),
        };
        let ParsedReply {
            text,
            reasoning,
            tool_calls,
        } = parsed.map_err(|failure| Error::Output {
            text: self.raw.clone(),
            reason: failure.reason,
            fix: "ask again, or check that the chat template is this model's",
        })?;

        events.extend(advance(&mut output.reasoning, reasoning).map(Event::Reasoning));
        events.extend(advance(&mut output.text, text).map(Event::Text));
        // Until its arguments begin, a call's name may be incomplete.
        for (index, call) in tool_calls
            .into_iter()
            .take_while(|call| !call.arguments.is_empty())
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
            events.extend(
                advance(&mut self.calls[index].arguments, call.arguments)
                    .map(|text| Event::ToolArguments { index, text }),
            );
        }
        if finish.is_some() {
            let is_complete =
                |call: &ToolCall| serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
            output.tool_calls = self.calls.drain(..).filter(is_complete).collect();
        }
        Ok(())
    }
}

/// Replaces `shown` with `parsed`, and gives what that added to its end.
fn advance(shown: &mut String, parsed: String) -> Option<String> {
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

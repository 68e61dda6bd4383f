//! Which part of a long history the model is shown.

use std::borrow::Cow;

use super::render::{Rendered, Renderer};
use crate::generate::Prepared;
use crate::native::Budget;
use crate::{Error, GenerateOptions, Message, Overflow, Result, Role};

/// Readies a reply to as much of the history as fits, and moves `*first` forward as [`Overflow`] describes.
pub(super) fn prepare(
    renderer: &Renderer,
    messages: &[Message],
    first: &mut usize,
    policy: Overflow,
    options: &GenerateOptions,
    limit: usize,
) -> Result<Prepared> {
    let budget = Budget::to_prepare(options.cancel.as_ref());
    let window = Window {
        render: &|shown| renderer.render(shown, &budget, limit),
        messages,
        most: limit - options.max_tokens.unwrap_or(usize::MAX).min(limit / 4),
        half: limit / 2,
    };
    let (start, rendered) = match policy {
        Overflow::Error => (*first, window.render(*first, usize::MAX)),
        Overflow::DropOldest => window.fit(*first),
    };
    let mut prepared = renderer.prepare(rendered?, options, &budget, limit)?;
    (prepared.job).count_omitted(messages.len() - window.shown(start).count());
    *first = start;
    Ok(prepared)
}

struct Window<'a> {
    render: &'a dyn Fn(&[&Message]) -> Result<Rendered>,
    messages: &'a [Message],
    /// A prompt of more tokens is cut down, to `half` if it can be.
    most: usize,
    half: usize,
}

impl Window<'_> {
    /// The leading system messages, and those from `start` on with the question that began their turn.
    fn shown(&self, start: usize) -> impl Iterator<Item = &Message> {
        let is_system = |message: &&Message| message.role == Role::System;
        let preamble = self.messages.iter().take_while(is_system).count();
        let (before, rest) = self
            .messages
            .split_at(start.clamp(preamble, self.messages.len()));
        let is_amid_turn = rest.first().is_some_and(|first| first.role != Role::User);
        let question = (before.iter()).rfind(|message| is_amid_turn && message.role == Role::User);
        before[..preamble].iter().chain(question).chain(rest)
    }

    fn render(&self, start: usize, result_bytes: usize) -> Result<Rendered> {
        let shown: Vec<_> = self
            .shown(start)
            .map(|it| shortened(it, result_bytes))
            .collect();
        (self.render)(&Vec::from_iter(shown.iter().map(AsRef::as_ref)))
    }

    fn fit(&self, first: usize) -> (usize, Result<Rendered>) {
        let role = |index: usize| self.messages[index].role;
        // Both kinds of start keep calls with their results.
        let starts_turn = |index| role(index) == Role::User;
        let starts_step = |index| role(index) == Role::Assistant && role(index - 1) == Role::Tool;
        let (mut start, mut rendered) = (first, self.render(first, usize::MAX));
        for is_start in [&starts_turn as &dyn Fn(usize) -> bool, &starts_step] {
            if !is_over(&rendered, self.most) {
                break;
            }
            let later = (start + 1..self.messages.len()).filter(|&index| is_start(index));
            let starts: Vec<_> = later.collect();
            let is_too_early = |&start: &usize| is_over(&self.render(start, usize::MAX), self.half);
            if let Some(&next) = starts
                .get(starts.partition_point(is_too_early))
                .or(starts.last())
            {
                (start, rendered) = (next, self.render(next, usize::MAX));
            }
        }
        if is_over(&rendered, self.most) {
            rendered = self.with_short_results(start).map_or(rendered, Ok);
        }
        (start, rendered)
    }

    /// Shows as much of each tool's result as fits, if that is enough.
    fn with_short_results(&self, start: usize) -> Option<Rendered> {
        let results = self.shown(start).filter(|it| it.role == Role::Tool);
        let (mut low, mut high) = (0, results.map(|it| it.content.len()).max()?);
        let mut best = None;
        while low < high {
            let bytes = low.midpoint(high);
            match self.render(start, bytes) {
                rendered if is_over(&rendered, self.most) => high = bytes,
                rendered => (best, low) = (Some(rendered.ok()?), bytes + 1 + bytes / 32),
            }
        }
        best
    }
}

fn is_over(rendered: &Result<Rendered>, tokens: usize) -> bool {
    match rendered {
        Ok(rendered) => rendered.tokens.len() > tokens,
        Err(error) => matches!(error, Error::TooLong { .. }),
    }
}

fn shortened(message: &Message, bytes: usize) -> Cow<'_, Message> {
    let text = &message.content;
    if message.role != Role::Tool || text.len() <= bytes {
        return Cow::Borrowed(message);
    }
    let end = (0..=bytes)
        .rfind(|&at| text.is_char_boundary(at))
        .unwrap_or(0);
    let content = format!(
        "{}\n[{} more bytes were left out]",
        &text[..end],
        text.len() - end
    );
    Cow::Owned(Message {
        pictures: message.pictures.clone(),
        tool_call_id: message.tool_call_id.clone(),
        ..Message::new(Role::Tool, content)
    })
}

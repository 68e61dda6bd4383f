//! Which part of a long history the model is shown.

use std::borrow::Cow;

use super::render::{Rendered, Renderer};
use crate::generate::PreparedJob;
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
) -> Result<PreparedJob> {
    let budget = Budget::to_prepare(options.cancel.as_ref());
    let leaving = |room: usize| limit - options.max_tokens.unwrap_or(usize::MAX).min(room);
    let window = Window {
        render: &|shown| renderer.render(shown, &budget, limit),
        messages,
        most_uncut: options.max_tokens.map_or(limit, |_| leaving(limit / 8)),
        most_after_cut: leaving(limit / 4),
        most_before_next_cut: leaving(limit / 8),
    };
    let (cut, rendered) = match policy {
        Overflow::Error => window.render(Truncation::at(0)),
        Overflow::DropOldest => window.fit(*first),
    };
    let mut prepared = renderer.prepare(rendered?, options, &budget, limit)?;
    let omitted = messages.len() - window.shown(cut.start).count();
    let bytes = window.shown(cut.start).map(|it| cut.excess(it)).sum();
    prepared.job.count_omitted(omitted);
    prepared.reader.count_omitted_bytes(bytes);
    if omitted > 0 && cut.start != *first || bytes > 0 {
        tracing::warn!(
            "the chat does not fit the context of {limit} tokens, so the model does not see \
             {omitted} of its {} messages, nor {bytes} bytes of the tools' results",
            messages.len()
        );
    }
    *first = cut.start;
    Ok(prepared)
}

#[derive(Clone, Copy)]
struct Truncation {
    /// The index of the message from which all are shown.
    start: usize,
    /// The most that is shown of a tool's result.
    result_bytes: usize,
}

impl Truncation {
    fn at(start: usize) -> Self {
        Self {
            start,
            result_bytes: usize::MAX,
        }
    }

    /// How many bytes go from the end of `message`.
    fn excess(self, message: &Message) -> usize {
        let text = &message.content;
        if message.role != Role::Tool || text.len() <= self.result_bytes {
            return 0;
        }
        let end = (0..=self.result_bytes).rfind(|&at| text.is_char_boundary(at));
        text.len() - end.unwrap_or(0)
    }

    fn shorten(self, message: &Message) -> Cow<'_, Message> {
        let excess = self.excess(message);
        if excess == 0 {
            return Cow::Borrowed(message);
        }
        let kept = &message.content[..message.content.len() - excess];
        let content = format!("{kept}\n[{excess} more bytes were left out]");
        Cow::Owned(Message {
            pictures: message.pictures.clone(),
            tool_call_id: message.tool_call_id.clone(),
            ..Message::new(Role::Tool, content)
        })
    }
}

struct Window<'a> {
    render: &'a dyn Fn(&[&Message]) -> Result<Rendered>,
    messages: &'a [Message],
    /// The most tokens of a prompt that fits.
    most_uncut: usize,
    most_after_cut: usize,
    /// A cut stays where it is until the prompt has grown to this, so that the KV cache serves again.
    most_before_next_cut: usize,
}

impl Window<'_> {
    /// Every system message, and those from `start` on with the question that began their turn.
    fn shown(&self, start: usize) -> impl Iterator<Item = &Message> {
        let (before, rest) = self.messages.split_at(start.min(self.messages.len()));
        let is_amid_turn = rest.first().is_some_and(|first| first.role != Role::User);
        let question = (before.iter()).rposition(|it| is_amid_turn && it.role == Role::User);
        (before.iter().enumerate())
            .filter(move |&(index, it)| it.role == Role::System || Some(index) == question)
            .map(|(_, message)| message)
            .chain(rest)
    }

    fn render(&self, cut: Truncation) -> (Truncation, Result<Rendered>) {
        let shown = Vec::from_iter(self.shown(cut.start).map(|it| cut.shorten(it)));
        let shown = Vec::from_iter(shown.iter().map(AsRef::as_ref));
        (cut, (self.render)(&shown))
    }

    /// `first` is where the last turn's prompt was cut.
    fn fit(&self, first: usize) -> (Truncation, Result<Rendered>) {
        let mut best = self.render(Truncation::at(0));
        if first > 0 && is_over(&best.1, self.most_uncut) {
            let kept = self.render(Truncation::at(first));
            if !is_over(&kept.1, self.most_before_next_cut) {
                return kept;
            }
        }
        let role = |index: usize| self.messages[index].role;
        // Both kinds of start keep calls with their results.
        let starts_turn = |index| role(index) == Role::User;
        let starts_step = |index| role(index) == Role::Assistant && role(index - 1) == Role::Tool;
        for is_start in [&starts_turn as &dyn Fn(usize) -> bool, &starts_step] {
            if !is_over(&best.1, self.most_uncut) {
                return best;
            }
            let later = (best.0.start + 1..self.messages.len()).filter(|&index| is_start(index));
            let cuts = Vec::from_iter(later.map(Truncation::at));
            let is_too_early =
                |&cut: &Truncation| is_over(&self.render(cut).1, self.most_after_cut);
            if let Some(&cut) = cuts.get(cuts.partition_point(is_too_early)).or(cuts.last()) {
                best = self.render(cut);
            }
        }
        if !is_over(&best.1, self.most_uncut) {
            return best;
        }
        let start = best.0.start;
        let shortened = [self.most_after_cut, self.most_uncut]
            .into_iter()
            .find_map(|most| self.with_short_results(start, most));
        shortened.unwrap_or(best)
    }

    /// Shows as much of each tool's result as fits in `most` tokens, if that is enough.
    fn with_short_results(
        &self,
        start: usize,
        most: usize,
    ) -> Option<(Truncation, Result<Rendered>)> {
        let results = self.shown(start).filter(|it| it.role == Role::Tool);
        let (mut low, mut high) = (0, results.map(|it| it.content.len()).max()?);
        let mut best = None;
        while low < high {
            let bytes = low.midpoint(high);
            match self.render(Truncation {
                start,
                result_bytes: bytes,
            }) {
                (_, rendered) if is_over(&rendered, most) => high = bytes,
                shortened => (best, low) = (Some(shortened), bytes + 1 + bytes / 32),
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

//! Which part of a long history the model is shown.

use super::render::{Rendered, Renderer};
use crate::generate::Prepared;
use crate::native::Budget;
use crate::{Error, GenerateOptions, Message, Overflow, Result, Role};

/// Readies a reply to as much of the history as fits.
pub(super) fn prepare(
    renderer: &Renderer,
    messages: &[Message],
    first: &mut usize,
    policy: Overflow,
    options: &GenerateOptions,
    limit: usize,
) -> Result<Prepared> {
    let budget = Budget::to_prepare(options.cancel.as_ref());
    let reply_room = options.max_tokens.unwrap_or(usize::MAX).min(limit / 4);
    let render = |shown: &[&Message]| renderer.render(shown, &budget, limit);
    let rendered = render_fitting(render, messages, first, policy, reply_room, limit)?;
    renderer.prepare(rendered, options, &budget, limit)
}

/// Renders the leading system messages and the turns from `*first` on, and moves `*first` forward
/// as [`Overflow`] describes.
fn render_fitting(
    render: impl Fn(&[&Message]) -> Result<Rendered>,
    messages: &[Message],
    first: &mut usize,
    policy: Overflow,
    reply_room: usize,
    limit: usize,
) -> Result<Rendered> {
    let preamble = messages
        .iter()
        .take_while(|message| message.role == Role::System)
        .count();
    let render_from = |start: usize| {
        let shown: Vec<_> = messages[..preamble]
            .iter()
            .chain(&messages[start.max(preamble)..])
            .collect();
        render(&shown)
    };
    let is_over = |rendered: &Result<Rendered>, tokens| match rendered {
        Ok(rendered) => rendered.tokens.len() > tokens,
        Err(error) => matches!(error, Error::TooLong { .. }),
    };

    let rendered = render_from(*first);
    if policy == Overflow::Error || !is_over(&rendered, limit - reply_room) {
        return rendered;
    }
    // A turn starts at the user's message, so that calls stay with their results.
    let starts: Vec<_> = (*first..messages.len())
        .filter(|&index| messages[index].role == Role::User)
        .collect();
    let too_early = starts.partition_point(|&start| is_over(&render_from(start), limit / 2));
    match starts.get(too_early).or(starts.last()) {
        Some(&start) => render_from(start).inspect(|_| *first = start),
        None => rendered,
    }
}

//! Which part of a long history the model is shown.

use super::render::{Rendered, Renderer};
use crate::{Error, GenerateOptions, Message, Overflow, Result, Role};

/// Renders the leading system messages and the turns from `*first` on, and moves `*first` forward
/// as [`Overflow`] describes.
pub(crate) fn render_fitting(
    renderer: &Renderer,
    messages: &[Message],
    first: &mut usize,
    policy: Overflow,
    options: &GenerateOptions,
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
        renderer.render(&shown, options, limit)
    };
    let is_over = |rendered: &Result<Rendered>, tokens| match rendered {
        Ok(rendered) => rendered.tokens.len() > tokens,
        Err(error) => matches!(error, Error::TooLong { .. }),
    };

    let rendered = render_from(*first);
    let reply_room = options.max_tokens.unwrap_or(usize::MAX).min(limit / 4);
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

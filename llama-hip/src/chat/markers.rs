//! Where a prompt's pictures go. Each is a marker in its message while the template is rendered.
//!
//! A marker starts with a secret that is new for each rendering, so no text can hold one. It is all
//! digits, which templates neither escape nor change.

use crate::generate::PlacedImages;
use crate::model::LocalModel;
use crate::sample::Rng;
use crate::text::escaped_mark;
use crate::{Error, Message, Picture, Result, Token};

/// No context has room for more pictures than that many digits count.
const DIGITS: usize = 9;

pub(super) struct Markers {
    secret: String,
    pictures: Vec<Picture>,
}

impl Markers {
    /// Takes the pictures out of `messages`, and leaves a marker for each.
    pub(super) fn put_into(messages: &mut [Message]) -> Self {
        let [high, low] = [(); 2].map(|()| Rng::new(None).bits());
        let mut markers = Self {
            secret: format!("{high:020}{low:020}"),
            pictures: Vec::new(),
        };
        for message in messages.iter_mut().filter(|it| !it.pictures.is_empty()) {
            message.pictures.sort_by_key(|&(offset, _)| offset);
            let (text, mut done) = (std::mem::take(&mut message.content), 0);
            for (offset, picture) in message.pictures.drain(..) {
                let end = (done..=offset.min(text.len())).rfind(|&at| text.is_char_boundary(at));
                let before = &text[done..end.unwrap_or(done)];
                let number = markers.pictures.len();
                message.content += &format!("{before}{}{number:0DIGITS$}", markers.secret);
                markers.pictures.push(picture);
                done += before.len();
            }
            message.content += &text[done..];
        }
        markers
    }

    /// The tokens of a rendered prompt, and its pictures. It stops early past `limit`.
    pub(super) fn tokenize(
        &self,
        model: &LocalModel,
        prompt: &str,
        limit: usize,
    ) -> Result<(Vec<Token>, PlacedImages)> {
        let (tokenizer, prompt) = (model.tokenizer(), escaped_mark::unescape(prompt));
        let mut stretches = prompt.split(&self.secret);
        let mut tokens =
            tokenizer.open(tokenizer.encode_within(stretches.next().unwrap_or(""), limit)?);
        let (mut pictures, mut is_shown) = (Vec::new(), vec![false; self.pictures.len()]);
        for stretch in stretches {
            if tokens.len() > limit {
                return Ok((tokens, pictures));
            }
            let (number, text) = stretch.split_at_checked(DIGITS).ok_or_else(hidden)?;
            let number = number
                .parse()
                .ok()
                .filter(|&number| number < is_shown.len());
            let number: usize = number.ok_or_else(hidden)?;
            let (start, laid) = (
                tokens.len(),
                model.encoder()?.lay_out(&self.pictures[number])?,
            );
            tokens.extend(laid.tokens());
            tokenizer.append_within(text, &mut tokens, limit)?;
            pictures.push((start, laid));
            is_shown[number] = true;
        }
        if is_shown.contains(&false) {
            return Err(hidden());
        }
        Ok((tokens, pictures))
    }
}

fn hidden() -> Error {
    Error::Template {
        reason: "it does not show a picture where the messages have one".into(),
    }
}

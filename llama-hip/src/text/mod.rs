//! Between text and tokens.

pub(crate) mod escaped_mark;
mod mask;
mod tokenizer;
mod transcript;

pub(crate) use self::tokenizer::{Tokenizer, check_length};
pub(crate) use self::transcript::{Span, Transcript};

/// A template, schema or grammar as an editor may have saved it.
pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

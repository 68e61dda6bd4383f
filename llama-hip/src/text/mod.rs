//! Between text and tokens.

pub(crate) mod escaped_mark;
mod mask;
mod tokenizer;
mod transcript;

pub(crate) use self::tokenizer::{Tokenizer, check_length};
pub(crate) use self::transcript::{Span, Transcript};

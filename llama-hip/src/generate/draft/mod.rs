//! Speculation: guessing a job's next tokens, and how many of those a batch should check.
//!
//! Each source of drafts states how likely its tokens are to be accepted, and the [`Drafter`] weighs
//! that against the cost of their rows. Only tokens go into this, and never a clock: logits depend
//! slightly on a batch's size, and a seed must repeat its text.

mod drafter;
mod guesser;
mod ngrams;
mod odds;
mod price;
mod small_model;

pub(super) use self::drafter::{Drafter, Pass};
pub(super) use self::guesser::Guesser;

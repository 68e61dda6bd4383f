//! Speculative decoding: drafting a job's next tokens, and how many of those a batch should check.
//!
//! Each source of drafts states how likely its tokens are to be accepted, and the [`Drafter`] weighs
//! that against the cost of their rows. Only tokens go into this, and never a clock: logits depend
//! slightly on a batch's size, and a seed must repeat its text.

mod acceptance;
mod cost_model;
mod draft_model;
mod drafter;
mod ngrams;
mod state;

pub(super) use self::drafter::{DecodePass, Drafter};
pub(super) use self::state::DraftState;

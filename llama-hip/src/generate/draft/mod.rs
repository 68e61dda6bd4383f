//! Speculative decoding: drafting a job's next tokens, and how many of those a batch should check.
//!
//! Each `Proposer` states how likely its tokens are to be accepted and what they cost to make, and the
//! [`Drafter`] weighs that against the cost of their rows. Only tokens go into this, and never a clock:
//! logits depend slightly on a batch's size, and a run with the same seeds must repeat its text.

mod acceptance;
mod cost_model;
mod draft_head;
mod draft_model;
mod drafter;
mod length;
mod ngrams;
mod proposer;
mod repetition;
mod state;
mod track_record;
mod usage;

pub(super) use self::drafter::Drafter;
pub(super) use self::proposer::{DecodePass, DraftingJob};
pub(super) use self::state::DraftState;
pub(super) use self::usage::Source;
pub use self::usage::{DraftCount, DraftsBySource};

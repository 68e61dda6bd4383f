//! The log-probabilities of a prompt's own tokens, taken from a few rows of logits at a time.

use std::ops::Range;

use super::token_chooser::not_finite;
use crate::{Result, Token, TokenLogprobs};

pub(super) struct Scoring {
    /// The places of the tokens that have no score yet. Each is scored by the row of the token before it.
    unscored: Range<usize>,
    alternatives: usize,
}

impl Scoring {
    pub(super) fn new(places: Range<usize>, alternatives: usize) -> Option<Self> {
        (!places.is_empty()).then_some(Self {
            unscored: places,
            alternatives,
        })
    }

    /// The first place whose logits are still needed.
    pub(super) fn first_row(&self) -> usize {
        self.unscored.start - 1
    }

    pub(super) fn is_done(&self) -> bool {
        self.unscored.is_empty()
    }

    /// Takes a token's row from the front of `rows` for as long as both last.
    pub(super) fn take(
        &mut self,
        rows: &mut &mut [&mut [f32]],
        prompt: &[Token],
    ) -> Result<Vec<TokenLogprobs>> {
        let count = rows.len().min(self.unscored.len());
        let own = rows.split_off_mut(..count).unwrap_or_default();
        let score = |(row, place): (&&mut [f32], usize)| {
            let scored = TokenLogprobs::of(prompt[place], row, self.alternatives);
            (!scored.logprob.is_nan())
                .then_some(scored)
                .ok_or_else(not_finite)
        };
        own.iter().zip(&mut self.unscored).map(score).collect()
    }
}

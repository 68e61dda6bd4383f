//! How a context grows.

use super::{MemoryPlan, Weights};
use crate::native::ContextParams;

/// What a context that grows has at first.
const FIRST_CELLS: usize = 4096;
/// llama.cpp rounds each sequence's cells up to a multiple of this.
const CELL_STEP: usize = 256;

/// The sizes that each sequence of a context may have.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) limit: usize,
    grows: bool,
    /// With LongRoPE, the largest size that has the short factors.
    short_context: Option<usize>,
}

impl Sizes {
    /// `params` has the size that the context may grow to.
    pub(crate) fn new(weights: &Weights, plan: &MemoryPlan, params: ContextParams) -> Self {
        Self {
            limit: params.cells_each(),
            grows: params.sequences == 1 && !plan.is_fixed,
            short_context: weights.short_context,
        }
    }

    /// The size that a fresh context takes for `tokens`.
    pub(crate) fn doubled(self, tokens: usize) -> usize {
        self.choose(tokens, tokens.next_power_of_two())
    }

    /// The size to settle for where memory is short. It has the same factors.
    pub(crate) fn least(self, tokens: usize) -> usize {
        self.choose(tokens, tokens.next_multiple_of(FIRST_CELLS))
    }

    /// The size for `tokens`, of at least `wanted` where nothing forbids that. A text that is short
    /// enough for LongRoPE's short factors gets them, as it did in training.
    fn choose(self, tokens: usize, wanted: usize) -> usize {
        if !self.grows {
            return self.limit;
        }
        let short = self.short_context.map(|cells| cells - cells % CELL_STEP);
        let most = short.filter(|&cells| cells >= tokens.max(1));
        (wanted.max(FIRST_CELLS).min(self.limit)).min(most.unwrap_or(usize::MAX))
    }

    /// Names the rope factors of a size. A state is valid only under those that it was made with.
    pub(crate) fn factors(self, cells: usize) -> &'static [u8] {
        match self.short_context {
            None => b"",
            Some(short) if cells.next_multiple_of(CELL_STEP) <= short => b"short factors",
            Some(_) => b"long factors",
        }
    }
}

#[test]
fn a_text_gets_the_short_factors_exactly_when_they_reach_its_end() {
    for short in [512, 4096, 6144] {
        let sizes = Sizes {
            limit: 20_000,
            grows: true,
            short_context: Some(short),
        };
        for tokens in 0..=sizes.limit {
            for cells in [sizes.doubled(tokens), sizes.least(tokens)] {
                assert!((tokens..=sizes.limit).contains(&cells));
                assert_eq!(sizes.factors(cells) == b"short factors", tokens <= short);
            }
        }
    }
}

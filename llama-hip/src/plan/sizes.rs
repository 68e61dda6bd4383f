//! How a context grows.

use super::MemoryPlan;
use crate::native::ContextParams;

/// What a context that grows has at first.
pub(super) const FIRST_CELLS: usize = 4096;

/// The sizes that each sequence of a context may have.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) limit: usize,
    grows: bool,
}

impl Sizes {
    /// `params` has the size that the context may grow to.
    pub(crate) fn new(plan: &MemoryPlan, params: ContextParams) -> Self {
        Self {
            limit: params.cells_each(),
            grows: params.sequences == 1 && !plan.is_fixed,
        }
    }

    /// The size that a fresh context takes for `tokens`.
    pub(crate) fn doubled(self, tokens: usize) -> usize {
        self.choose(tokens.next_power_of_two())
    }

    /// The size to settle for where memory is short.
    pub(crate) fn least(self, tokens: usize) -> usize {
        self.choose(tokens.next_multiple_of(FIRST_CELLS))
    }

    fn choose(self, wanted: usize) -> usize {
        if self.grows {
            wanted.max(FIRST_CELLS).min(self.limit)
        } else {
            self.limit
        }
    }
}

#[test]
fn every_size_holds_its_text_and_keeps_to_the_limit() {
    let sizes = Sizes {
        limit: 20_000,
        grows: true,
    };
    for tokens in 0..=sizes.limit {
        for cells in [sizes.doubled(tokens), sizes.least(tokens)] {
            assert!((tokens..=sizes.limit).contains(&cells));
        }
    }
}

//! How large a context may be, and how it grows.

use crate::native::ContextParams;

/// What a context that grows has at first.
const FIRST_CELLS: usize = 4096;
/// What a pool holds without a need for more. A card's memory serves nobody else, so there it has this at once.
pub(crate) const USUAL_POOL: usize = 32_768;

/// What an agent needs, and what therefore comes before speed.
pub(super) const AGENTS_CONTEXT: usize = 32_768;

/// Even measuring a context takes time and memory in proportion, and a file can claim any length.
const MAX_DEFAULT_CELLS: usize = 1 << 20;
/// Many contexts share that, but each may have this.
const SHARE: usize = 8192;

/// The most tokens in each of `contexts` whose size is not set.
pub(crate) fn longest_by_default(trained: Option<u32>, contexts: usize) -> usize {
    let most = (MAX_DEFAULT_CELLS / contexts.next_power_of_two()).max(SHARE);
    trained
        .map_or(most, |tokens| tokens as usize)
        .clamp(2, most)
}

/// The cells that `parallel` requests of up to `longest` tokens share, if memory allows.
pub(crate) fn wanted_pool(parallel: usize, longest: usize, is_reserved: bool) -> usize {
    let each = if is_reserved {
        longest.min(SHARE)
    } else {
        longest
    };
    (parallel * each).min(MAX_DEFAULT_CELLS)
}

/// The sizes that each sequence of a context may have.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) limit: usize,
    smallest: usize,
    first: usize,
}

impl Sizes {
    /// `params` has the size that the context may grow to.
    pub(super) fn new(params: ContextParams, is_fixed: bool, has_own_memory: bool) -> Self {
        Self {
            limit: params.cells_each(),
            smallest: if is_fixed { usize::MAX } else { FIRST_CELLS },
            first: if params.is_pooled && has_own_memory {
                USUAL_POOL
            } else {
                FIRST_CELLS
            },
        }
    }

    /// The size that a fresh context takes for `tokens`.
    pub(crate) fn doubled(self, tokens: usize) -> usize {
        self.choose(tokens.next_power_of_two().max(self.first))
    }

    /// The size to settle for where memory is short.
    pub(crate) fn least(self, tokens: usize) -> usize {
        self.choose(tokens.next_multiple_of(FIRST_CELLS))
    }

    fn choose(self, wanted: usize) -> usize {
        wanted.max(self.smallest).min(self.limit)
    }
}

#[test]
fn every_size_holds_its_text_and_keeps_to_the_limit() {
    let sizes = Sizes {
        limit: 20_000,
        smallest: FIRST_CELLS,
        first: USUAL_POOL,
    };
    for tokens in 0..=sizes.limit {
        for cells in [sizes.doubled(tokens), sizes.least(tokens)] {
            assert!((tokens..=sizes.limit).contains(&cells));
        }
    }
}

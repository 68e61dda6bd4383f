//! Drafts from the model's own multi-token head.

use super::acceptance::accepted;
use super::proposer::{DecodePass, DraftingJob, Proposer, Terms};
use super::usage::Source;
use crate::Token;
use crate::generate::cache::KvCacheManager;

/// The head itself is part of the context, since its state goes wherever a sequence's does.
pub(super) struct HeadProposer {
    /// Of one pass, which all jobs share.
    pub(super) cost: f32,
}

impl Proposer for HeadProposer {
    fn source(&self) -> Source {
        Source::Head
    }

    fn terms(
        &self,
        _: DecodePass,
        jobs: &[DraftingJob<'_>],
        cache: &KvCacheManager,
    ) -> Option<Terms> {
        // It goes on from the hidden state of the last token but one.
        let has_state = |job: &DraftingJob<'_>| cache.tokens(job.slot).len() + 1 == job.text.len();
        (cache.has_head() && jobs.iter().all(has_state)).then_some(Terms {
            cost: self.cost,
            is_steady: true,
        })
    }

    fn expected(&self, job: &DraftingJob<'_>, length: usize) -> f32 {
        accepted(std::iter::repeat(job.state.chance_of(Source::Head)), length)
    }

    fn propose(
        &mut self,
        jobs: &[DraftingJob<'_>],
        length: usize,
        cache: &mut KvCacheManager,
    ) -> Option<Vec<Vec<Token>>> {
        let next = |job: &DraftingJob<'_>| Some((job.slot, *job.text.last()?));
        cache.draft(&jobs.iter().map(next).collect::<Option<Vec<_>>>()?, length)
    }
}

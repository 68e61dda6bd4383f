//! Drafts from what a text repeats.

use super::acceptance::accepted;
use super::proposer::{DecodePass, DraftingJob, Proposer, Terms};
use super::usage::Source;
use crate::Token;
use crate::generate::cache::KvCacheManager;

pub(super) struct NgramProposer;

impl NgramProposer {
    pub(super) const TERMS: Terms = Terms {
        cost: 0.0,
        is_steady: false,
    };
}

impl Proposer for NgramProposer {
    fn source(&self) -> Source {
        Source::Ngram
    }

    fn terms(&self, _: DecodePass, _: &[DraftingJob<'_>], _: &KvCacheManager) -> Option<Terms> {
        Some(Self::TERMS)
    }

    fn expected(&self, job: &DraftingJob<'_>, length: usize) -> f32 {
        accepted(job.state.chances_of_repetition(), length)
    }

    fn propose(
        &mut self,
        jobs: &[DraftingJob<'_>],
        length: usize,
        _: &mut KvCacheManager,
    ) -> Option<Vec<Vec<Token>>> {
        let repeat = |job: &DraftingJob<'_>| job.state.repetition(job.text).take(length).collect();
        Some(jobs.iter().map(repeat).collect())
    }
}

//! What every source of drafts can do.

use super::state::DraftState;
use super::usage::Source;
use crate::Token;
use crate::generate::cache::KvCacheManager;

/// A batch in which every job generates.
#[derive(Clone, Copy)]
pub(crate) struct DecodePass {
    pub(crate) jobs: usize,
    /// With the idle ones between them. Drafts make each as much longer.
    pub(crate) slots: usize,
    pub(crate) rows: usize,
    /// The longest draft that all have room for.
    pub(crate) room: usize,
}

/// One of that batch's jobs, which takes drafts.
pub(crate) struct DraftingJob<'a> {
    pub(crate) slot: usize,
    pub(crate) state: &'a mut DraftState,
    /// Its prompt and its reply so far.
    pub(crate) text: &'a [Token],
}

/// The terms on which a source drafts.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// What making one more token for every job takes, in passes of the model.
    pub(super) cost: f32,
    /// Whether it drafts at every step if at any, so that one batch has the shape of the last.
    pub(super) is_steady: bool,
}

pub(super) trait Proposer: Send {
    fn source(&self) -> Source;

    /// `None` if it cannot serve that batch.
    fn terms(
        &self,
        pass: DecodePass,
        jobs: &[DraftingJob<'_>],
        cache: &KvCacheManager,
    ) -> Option<Terms>;

    /// How many tokens of a draft of `length` are expected to be accepted.
    fn expected(&self, job: &DraftingJob<'_>, length: usize) -> f32;

    /// Up to `length` tokens for each job, or `None` if it has none after all.
    fn propose(
        &mut self,
        jobs: &[DraftingJob<'_>],
        length: usize,
        cache: &mut KvCacheManager,
    ) -> Option<Vec<Vec<Token>>>;
}

//! Drafts from a second model.

use super::acceptance::accepted;
use super::proposer::{DecodePass, DraftingJob, Proposer, Terms};
use super::usage::Source;
use crate::generate::cache::{CacheRetention, KvCacheManager};
use crate::media::cells::is_cell;
use crate::model::LocalModel;
use crate::sample::likeliest;
use crate::{Result, Token};

/// What follows a token that is less sure than this is seldom reached.
const SURE: f32 = 0.5;
/// It reads this much of a prompt for each token of the answer, so that none waits for all of it.
const TOKENS_A_STEP: usize = 128;

pub(super) struct DraftModel {
    cache: KvCacheManager,
    /// The most tokens that it sees.
    window: usize,
    /// Of one pass.
    cost: f32,
}

impl DraftModel {
    pub(super) fn new(model: &LocalModel, cost: f32) -> Result<Self> {
        let cache = KvCacheManager::new(model, model.plan().context, CacheRetention::Nothing)?;
        let trained = model.info().context_length().unwrap_or(u32::MAX);
        Ok(Self {
            window: cache.limit().min(trained as usize),
            cache,
            cost,
        })
    }

    /// The end of `text`, after any picture. It moves by halves, since each move has it read again.
    fn seen<'a>(&self, text: &'a [Token]) -> &'a [Token] {
        let start = text.len().saturating_sub(self.window);
        let end = &text[start.next_multiple_of(self.window.div_ceil(2))..];
        end.rsplit(|&token| is_cell(token)).next().unwrap_or(end)
    }

    /// Whether it is near enough to the end of `text` to draft. If not, it reads on.
    fn catches_up(&mut self, text: &[Token]) -> bool {
        let seen = self.seen(text);
        let next = self.cache.overlap(0, seen) + TOKENS_A_STEP;
        if next < seen.len() {
            // A failure leaves it behind, and so unused.
            let _ = self.cache.evaluate(0, &seen[..next]);
        }
        next >= seen.len()
    }

    /// Up to `length` tokens to follow `text`. Where it fails, there are fewer.
    fn draft(&mut self, text: &[Token], length: usize) -> Vec<Token> {
        let mut seen = self.seen(text).to_vec();
        let given = seen.len();
        while seen.len() < given + length
            && (1..=self.window).contains(&seen.len())
            && let Some((token, chance)) = self.cache.evaluate(0, &seen).ok().and_then(likeliest)
        {
            seen.push(token);
            if chance < SURE {
                break;
            }
        }
        seen.split_off(given)
    }
}

impl Proposer for DraftModel {
    fn source(&self) -> Source {
        Source::Model
    }

    /// Its passes are not shared, so it serves a lone job.
    fn terms(&self, pass: DecodePass, _: &[DraftingJob<'_>], _: &KvCacheManager) -> Option<Terms> {
        (pass.jobs == 1).then_some(Terms {
            cost: self.cost,
            is_steady: false,
        })
    }

    fn expected(&self, job: &DraftingJob<'_>, length: usize) -> f32 {
        accepted(
            std::iter::repeat(job.state.chance_of(Source::Model)),
            length,
        )
    }

    fn propose(
        &mut self,
        jobs: &[DraftingJob<'_>],
        length: usize,
        _: &mut KvCacheManager,
    ) -> Option<Vec<Vec<Token>>> {
        let draft = |job: &DraftingJob<'_>| {
            (self.catches_up(job.text)).then(|| self.draft(job.text, length))
        };
        jobs.iter().map(draft).collect()
    }
}

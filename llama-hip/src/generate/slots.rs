//! Which slot a new job gets, and when it begins there.

use super::Job;
use super::cache::{KvCacheManager, common_length};

/// Waiting costs a job its place in a batch or two.
const WORTH_WAITING: usize = 128;

/// A job that has evaluated nothing yet.
struct PendingJob {
    slot: usize,
    /// An older job that is reading the same start, and the length of that.
    leader: Option<(usize, usize)>,
}

pub(super) struct SlotAllocator {
    /// Slots by when they last started a job, oldest first.
    pub(super) by_age: Vec<usize>,
    pending: Vec<PendingJob>,
}

impl SlotAllocator {
    pub(super) fn new(slots: usize) -> Self {
        Self {
            by_age: (0..slots).collect(),
            pending: Vec::new(),
        }
    }

    /// An idle slot that `job` continues or repeats. Else the one nearest to a running job, or the
    /// oldest, unless that has a conversation to lose and another is mostly the same as `job`'s.
    pub(super) fn best_slot(
        &self,
        jobs: &[Option<Job>],
        cache: &KvCacheManager,
        job: &Job,
    ) -> Option<usize> {
        let (idle, busy): (Vec<usize>, Vec<_>) =
            (self.by_age.iter()).partition(|&&slot| jobs[slot].is_none());
        let overlap = |slot| cache.overlap(slot, job.sequence());
        let closest = |fits: &dyn Fn(usize) -> bool| {
            (idle.iter().copied().filter(|&slot| fits(slot))).max_by_key(|&slot| overlap(slot))
        };
        let distance = |&slot: &usize| busy.iter().map(|&other| slot.abs_diff(other)).min();
        let next = idle.iter().copied().min_by_key(distance);
        closest(&|slot| cache.is_continued_by(slot, job.sequence()))
            .or(next.filter(|&slot| cache.tokens(slot).is_empty()))
            .or_else(|| closest(&|slot| 2 * overlap(slot) > cache.tokens(slot).len()))
            .or(next)
    }

    /// Takes note of `job`, which the cache has readied `slot` for.
    pub(super) fn assign(
        &mut self,
        jobs: &[Option<Job>],
        cache: &mut KvCacheManager,
        slot: usize,
        job: &Job,
    ) {
        let shared = |&other: &usize| {
            let prompt = jobs[other]
                .as_ref()
                .filter(|job| job.is_reading_prompt())?
                .sequence();
            let shared = common_length(prompt, job.sequence());
            Some((
                other,
                shared.min(prompt.len().min(job.sequence().len()) - 1),
            ))
        };
        let leader = (self.by_age.iter().rev().filter_map(shared))
            .max_by_key(|&(_, shared)| shared)
            .filter(|&(_, shared)| shared >= cache.tokens(slot).len() + WORTH_WAITING);
        if let Some((leader, shared)) = leader {
            cache.mark(leader, [shared]);
        }
        self.pending.push(PendingJob { slot, leader });
        self.by_age.retain(|&other| other != slot);
        self.by_age.push(slot);
    }

    pub(super) fn release(&mut self, slot: usize) {
        self.pending.retain(|waiter| waiter.slot != slot);
        for waiter in &mut self.pending {
            waiter.leader.take_if(|&mut (leader, _)| leader == slot);
        }
    }

    /// Begins the jobs that no longer wait for a leader to get past what they share.
    pub(super) fn begin(&mut self, jobs: &mut [Option<Job>], cache: &mut KvCacheManager) {
        self.pending.retain(|&PendingJob { slot, leader }| {
            let waits = leader.is_some_and(|(leader, shared)| cache.tokens(leader).len() <= shared);
            if !waits && let Some(job) = &mut jobs[slot] {
                cache.begin(slot, job.sequence());
                job.count_cached(cache.tokens(slot).len());
            }
            waits
        });
    }

    pub(super) fn is_waiting(&self, slot: usize) -> bool {
        self.pending.iter().any(|waiter| waiter.slot == slot)
    }
}

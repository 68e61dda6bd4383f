//! Which slot a new job gets, when it begins there, and which jobs wait for room.

use super::Job;
use super::cache::{KvCacheManager, common_length};
use crate::Error;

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
    /// The slots of the youngest jobs, which wait for room in the pool. The next to go on is the last.
    pub(super) paused: Vec<usize>,
}

impl SlotAllocator {
    pub(super) fn new(slots: usize) -> Self {
        Self {
            by_age: (0..slots).collect(),
            pending: Vec::new(),
            paused: Vec::new(),
        }
    }

    /// An idle slot that `job` continues, repeats or edits. Else an empty one, one that is mostly the same
    /// as `job`'s, or one that needs no saving. Among equals it is the nearest to a running job, or the oldest.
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
        // A pool's slots need not be neighbours to share a pass.
        let distance = |&slot: &usize| {
            (busy.iter().filter(|_| !cache.is_pooled()))
                .map(|&other| slot.abs_diff(other))
                .min()
        };
        let nearest = |fits: &dyn Fn(usize) -> bool| {
            (idle.iter().copied().filter(|&slot| fits(slot))).min_by_key(distance)
        };
        let (prompt, is_free) = (job.sequence(), |slot| cache.is_free_to_take(slot));
        // The last slot that needs no saving is left to a short request, which would notice the wait.
        let leaves_last = || {
            idle.iter().filter(|&&slot| is_free(slot)).count() == 1
                && cache.can_afford_saving(prompt)
        };
        closest(&|slot| cache.is_continued_by(slot, prompt))
            .or_else(|| closest(&|slot| cache.is_edited_by(slot, prompt)))
            .or_else(|| nearest(&|slot| !is_free(slot)).filter(|_| leaves_last()))
            .or_else(|| nearest(&|slot| cache.tokens(slot).is_empty()))
            .or_else(|| closest(&|slot| 2 * overlap(slot) > cache.tokens(slot).len()))
            .or_else(|| nearest(&is_free))
            .or_else(|| nearest(&|_| true))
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
            let shared = common_length(prompt, job.reusable());
            Some((
                other,
                shared.min(prompt.len().min(job.reusable().len()) - 1),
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
        self.paused.retain(|&other| other != slot);
        for waiter in &mut self.pending {
            waiter.leader.take_if(|&mut (leader, _)| leader == slot);
        }
    }

    /// Begins the jobs that no longer wait for a leader to get past what they share.
    pub(super) fn begin(&mut self, jobs: &mut [Option<Job>], cache: &mut KvCacheManager) {
        self.pending.retain(|&PendingJob { slot, leader }| {
            let waits = self.paused.contains(&slot)
                || leader.is_some_and(|(leader, shared)| cache.tokens(leader).len() <= shared);
            if !waits && let Some(job) = &mut jobs[slot] {
                cache.begin(slot, job.reusable());
                cache.rescale(slot, job.sequence().len());
                job.count_cached(cache.tokens(slot).len());
            }
            waits
        });
    }

    /// Gives each running job room for its next tokens. Where the pool is full the youngest are
    /// paused, and they go on in their order once it is not. The errors are of jobs that cannot run even alone.
    pub(super) fn reserve(
        &mut self,
        jobs: &[Option<Job>],
        cache: &mut KvCacheManager,
    ) -> Vec<(usize, Error)> {
        let mut errors = Vec::new();
        let with_job = |&slot: &usize| Some((slot, jobs[slot].as_ref()?));
        let by_age = self.by_age.iter().filter_map(with_job);
        let mut running = Vec::from_iter(by_age.filter(|(slot, _)| !self.paused.contains(slot)));
        let (mut done, mut has_paused) = (0, false);
        loop {
            let next = self
                .paused
                .last()
                .and_then(with_job)
                .filter(|_| !has_paused);
            let reserved = match (running.get(done), next) {
                (Some(&(slot, job)), _) => cache.reserve(slot, job.sequence().len()),
                (None, Some((slot, job))) if cache.admits(job.sequence().len()) => {
                    running.push((slot, job));
                    self.paused.pop();
                    cache.reuse_start(slot, job.reusable(), job.sequence().len())
                }
                (None, _) => return errors,
            };
            match reserved {
                Ok(()) => done += 1,
                Err(Error::OutOfMemory(_)) if cache.is_pooled() && running.len() > 1 => {
                    let youngest = running.pop().map(|(slot, _)| slot);
                    youngest.iter().for_each(|&slot| cache.swap_out(slot));
                    self.paused.extend(youngest);
                    has_paused = true;
                }
                Err(error) => {
                    cache.release(running[done].0);
                    errors.push((running.remove(done).0, error));
                }
            }
        }
    }

    pub(super) fn is_waiting(&self, slot: usize) -> bool {
        self.paused.contains(&slot) || self.pending.iter().any(|waiter| waiter.slot == slot)
    }
}

//! Continuous batching: each step gives every running job its next token, and fills the rest of the
//! batch with waiting prompts. A session is a batcher with one slot.

use std::time::{Duration, Instant};

use super::cache::Cache;
use super::shares::{self, Demand};
use super::{FinishReason, Job, Update};
use crate::native::{ContextParams, Failure};
use crate::{Error, Model, Result};

/// How long a batch waits for a pick that is made aside. A later one joins a later batch.
const PATIENCE: Duration = Duration::from_millis(5);
/// A CPU takes seconds over a whole batch, and nobody can join or get a token meanwhile. These are
/// the most tokens of prompts in one, while all requests read prompts and while some generate.
const CPU_PROMPT_TOKENS: (usize, usize) = (128, 32);

pub(crate) struct Batcher {
    cache: Cache,
    /// A slot is the cache's sequence of the same number.
    slots: Vec<Option<Job>>,
    /// The slots that the running batch gives logits for, in its order. Some may since have emptied.
    awaited: Vec<Option<usize>>,
    /// Slots by when they last started a job, oldest first.
    by_age: Vec<usize>,
    widest_bridge: usize,
    prompt_tokens: (usize, usize),
}

impl Batcher {
    pub(crate) fn new(model: &Model, params: ContextParams) -> Result<Self> {
        Ok(Self {
            cache: Cache::new(model, params)?,
            slots: (0..params.sequences).map(|_| None).collect(),
            awaited: Vec::new(),
            by_age: (0..params.sequences).collect(),
            // About as many rows as cost what a second pass over the weights does.
            widest_bridge: if params.on_gpu { 8 } else { 2 },
            prompt_tokens: if params.on_gpu || params.sequences == 1 {
                (usize::MAX, usize::MAX)
            } else {
                CPU_PROMPT_TOKENS
            },
        })
    }

    /// The most tokens in one slot.
    pub(crate) fn limit(&self) -> usize {
        self.cache.limit()
    }

    /// Drops every job, and lends the cache that none then relies on.
    pub(crate) fn drop_jobs(&mut self) -> &mut Cache {
        (0..self.slots.len()).for_each(|slot| self.abandon(slot));
        &mut self.cache
    }

    /// An idle slot that `job` continues or repeats, else the one nearest to a running job, else the oldest.
    #[cfg(feature = "engine")]
    pub(crate) fn best_slot(&self, job: &Job) -> Option<usize> {
        let (idle, busy): (Vec<_>, Vec<_>) = self
            .by_age
            .iter()
            .partition(|&&slot| self.slots[slot].is_none());
        let overlap = |slot| self.cache.overlap(slot, job.sequence());
        // A shared system prompt is not enough: that is copied, and leaves the other's history cached.
        let continues = |&slot: &usize| {
            let cached = self.cache.tokens(slot);
            2 * overlap(slot) > cached.len() || cached.starts_with(job.sequence())
        };
        let continued = idle.iter().copied().filter(continues);
        let distance = |&slot: &usize| busy.iter().map(|&other: &usize| slot.abs_diff(other)).min();
        continued
            .max_by_key(|&slot| overlap(slot))
            .or_else(|| idle.iter().copied().min_by_key(distance))
    }

    /// Replaces whatever job the slot has.
    pub(crate) fn start(&mut self, slot: usize, mut job: Job) -> Result<()> {
        self.abandon(slot);
        self.cache.reuse(slot, job.sequence())?;
        job.begin(self.cache.tokens(slot).len());
        self.slots[slot] = Some(job);
        self.by_age.retain(|&other| other != slot);
        self.by_age.push(slot);
        Ok(())
    }

    /// Drops a slot's job. What it evaluated stays cached.
    pub(crate) fn abandon(&mut self, slot: usize) {
        self.slots[slot] = None;
        self.awaited
            .iter_mut()
            .filter(|awaited| **awaited == Some(slot))
            .for_each(|awaited| *awaited = None);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.slots.iter().all(Option::is_none)
    }

    /// Samples from the running batch and starts the next, so that a GPU is at work while the
    /// caller handles the updates. A slot is idle again after its last update.
    pub(crate) fn step(&mut self) -> Vec<(usize, Update)> {
        let mut updates = self.sample();
        let is_all_there_is =
            updates.is_empty() && self.slots.iter().flatten().all(Job::is_picking);
        let deadline = Instant::now()
            + if is_all_there_is {
                PATIENCE
            } else {
                Duration::ZERO
            };
        for (slot, job) in self.slots.iter_mut().enumerate() {
            updates.extend(
                job.as_mut()
                    .and_then(|job| Some((slot, job.collect(deadline)?))),
            );
        }
        for (slot, update) in &updates {
            if !matches!(update, Ok(step) if step.finish.is_none()) {
                self.slots[*slot] = None;
            }
        }
        self.launch(&mut updates);
        let awaited = take_jobs(&mut self.slots, &self.awaited).flatten();
        awaited.for_each(|(_, job)| job.look_ahead());
        updates
    }

    fn sample(&mut self) -> Vec<(usize, Update)> {
        let awaited = std::mem::take(&mut self.awaited);
        if awaited.iter().all(Option::is_none) {
            return Vec::new();
        }
        let jobs = take_jobs(&mut self.slots, &awaited);
        let rows = match self.cache.logits() {
            Ok(rows) => rows,
            Err(failure) => {
                let failed = |(slot, _)| (slot, Err(Error::inference(failure.clone())));
                return jobs.flatten().map(failed).collect();
            }
        };
        let jobs = jobs.zip(rows).filter_map(|(job, row)| job.zip(Some(row)));
        let advanced = each(jobs.collect(), |((slot, job), row)| {
            (slot, job.advance(row), job)
        });
        let deadline = Instant::now() + PATIENCE;
        (advanced.into_iter())
            .filter_map(|(slot, update, job)| {
                Some((slot, update.or_else(|| job.collect(deadline))?))
            })
            .collect()
    }

    fn launch(&mut self, updates: &mut Vec<(usize, Update)>) {
        let mut demands = Vec::new();
        for &slot in &self.by_age {
            let Some(job) = &mut self.slots[slot] else {
                continue;
            };
            let ending = job
                .interruption()
                .map(Ok)
                .or_else(|| self.cache.reserve(job.sequence().len()).err().map(Err));
            match ending {
                Some(update) => {
                    updates.push((slot, update));
                    self.slots[slot] = None;
                }
                None if job.is_picking() => {}
                None => {
                    let tokens = job.sequence().len() - self.cache.tokens(slot).len();
                    demands.push(Demand {
                        slot,
                        tokens,
                        is_prompt: tokens > 1 && job.is_reading_prompt(),
                    });
                }
            }
        }

        let mut batched = Vec::new();
        let shares = shares::divide(
            &demands,
            self.slots.len(),
            self.cache.batch_limit(),
            self.widest_bridge,
            if demands.iter().all(|demand| demand.is_prompt) {
                self.prompt_tokens.0
            } else {
                self.prompt_tokens.1
            },
        );
        for (slot, share) in shares
            .into_iter()
            .enumerate()
            .filter(|&(_, share)| share > 0)
        {
            let Some(job) = &self.slots[slot] else {
                self.cache.queue_filler(slot);
                continue;
            };
            if self.cache.queue(slot, job.sequence(), share) {
                self.awaited.push(Some(slot));
            }
            batched.push(slot);
        }
        let cancel = match batched[..] {
            [] => return,
            // Aborting spoils the whole batch and what came before it, so only a lone prompt may.
            [slot] => self.slots[slot]
                .as_ref()
                .filter(|job| job.is_reading_prompt())
                .map(Job::cancel),
            _ => None,
        };
        if let Err(failure) = self.cache.submit(cancel) {
            self.fail(&batched, &failure, updates);
        }
    }

    fn fail(&mut self, slots: &[usize], failure: &Failure, updates: &mut Vec<(usize, Update)>) {
        self.awaited.clear();
        for &slot in slots {
            let interruption = self.slots[slot].take().and_then(|mut job| {
                if failure.is_cancelled {
                    Some(job.cut_short(FinishReason::Cancelled))
                } else {
                    job.interruption()
                }
            });
            updates.push((
                slot,
                interruption.ok_or_else(|| Error::inference(failure.clone())),
            ));
        }
    }
}

/// Borrows the job of each slot in `order`, in which no slot stands twice.
fn take_jobs<'a>(
    slots: &'a mut [Option<Job>],
    order: &'a [Option<usize>],
) -> impl Iterator<Item = Option<(usize, &'a mut Job)>> {
    let mut jobs: Vec<_> = slots.iter_mut().map(Option::as_mut).collect();
    order.iter().map(move |&slot| slot.zip(jobs[slot?].take()))
}

/// Maps `items`, on all cores where there are several: a GPU waits while the logits are read.
fn each<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    #[cfg(feature = "engine")]
    if items.len() > 2 {
        use rayon::prelude::*;
        return items.into_par_iter().map(work).collect();
    }
    items.into_iter().map(work).collect()
}

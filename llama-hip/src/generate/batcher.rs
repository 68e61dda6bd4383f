//! Continuous batching: each step gives every running job its next tokens, and fills the rest of the
//! batch with waiting prompts. A session is a batcher with one slot.

use std::time::{Duration, Instant};

use super::cache::{CacheRetention, KvCacheManager, RopeFactors};
use super::draft::{DecodePass, Drafter};
use super::job::is_last;
use super::prefill::{PrefillPolicy, Streams};
use super::slots::SlotAllocator;
use super::token_budget::{self, TokenDemand};
use super::{FinishReason, Job, JobUpdate};
use crate::model::LocalModel;
use crate::native::{ContextParams, Failure};
use crate::{Error, Result};

/// How long a batch waits for a token that a grammar worker chooses. A later one joins a later batch.
const PATIENCE: Duration = Duration::from_millis(5);

type JobUpdates = Vec<(usize, JobUpdate)>;

pub(crate) struct Batcher {
    cache: KvCacheManager,
    drafter: Drafter,
    #[cfg(feature = "engine")]
    sampler_pool: super::sampler_pool::SamplerPool,
    /// A slot is the cache's sequence of the same number.
    slots: Vec<Option<Job>>,
    slot_allocator: SlotAllocator,
    /// The slots that the running batch gives logits for, in its order, and how many rows. Some may
    /// since have emptied.
    awaited: Vec<(Option<usize>, usize)>,
    /// Those of the last batch.
    factors: RopeFactors,
    /// Whether the last step started any work.
    is_busy: bool,
    /// From a batch that was sampled between two steps.
    sampled: JobUpdates,
    widest_bridge: usize,
    prefill: PrefillPolicy,
}

impl Batcher {
    pub(crate) fn new(
        model: &LocalModel,
        params: ContextParams,
        retention: CacheRetention,
    ) -> Result<Self> {
        Ok(Self {
            cache: KvCacheManager::new(model, params, retention)?,
            drafter: Drafter::new(model)?,
            #[cfg(feature = "engine")]
            sampler_pool: super::sampler_pool::SamplerPool::new(
                params.threads.min(params.sequences),
            ),
            slots: (0..params.sequences).map(|_| None).collect(),
            slot_allocator: SlotAllocator::new(params.sequences),
            awaited: Vec::new(),
            factors: RopeFactors::default(),
            is_busy: false,
            sampled: Vec::new(),
            // About as many rows as cost what a second pass over the weights does.
            widest_bridge: match (params.is_pooled, params.on_gpu) {
                (true, _) => 0,
                (false, true) => 8,
                (false, false) => 2,
            },
            prefill: PrefillPolicy::new(model, params),
        })
    }

    /// The most tokens in one slot.
    pub(crate) fn limit(&self) -> usize {
        self.cache.limit()
    }

    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Drops every job, and lends the cache that none then relies on.
    pub(crate) fn drop_jobs(&mut self) -> &mut KvCacheManager {
        (0..self.slots.len()).for_each(|slot| self.abandon(slot));
        &mut self.cache
    }

    /// Uses a moment in which no job runs, and says whether it has use for another.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn tidy(&mut self) -> bool {
        self.is_idle() && self.cache.save_ahead()
    }

    /// `None` if no slot is idle, or earlier jobs wait for room.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn best_slot(&self, job: &Job) -> Option<usize> {
        let allocator = Some(&self.slot_allocator).filter(|it| it.paused.is_empty())?;
        allocator.best_slot(&self.slots, &self.cache, job)
    }

    /// Replaces whatever job the slot has.
    pub(crate) fn start(&mut self, slot: usize, mut job: Job) -> Result<()> {
        self.abandon(slot);
        job.start_clock();
        if self.cache.is_pooled() {
            // The pool may grow, and the running batch's logits would go with the old context.
            let sampled = self.sample();
            self.sampled.extend(sampled);
            self.roll_back();
        }
        let has_room =
            self.slot_allocator.paused.is_empty() && self.cache.admits(job.sequence().len());
        match has_room.then(|| {
            self.cache
                .reuse_start(slot, job.reusable(), job.sequence().len())
        }) {
            Some(Ok(())) => job.count_cached(self.cache.tokens(slot).len()),
            Some(Err(error)) if !self.cache.is_pooled() => return Err(error),
            _ => {
                self.cache.release(slot);
                self.slot_allocator.paused.insert(0, slot);
            }
        }
        self.slot_allocator
            .assign(&self.slots, &mut self.cache, slot, &job);
        self.slots[slot] = Some(job);
        Ok(())
    }

    /// Drops a slot's job. What it evaluated stays cached.
    pub(crate) fn abandon(&mut self, slot: usize) {
        if let Some(job) = self.slots[slot].take()
            && !self.slot_allocator.paused.contains(&slot)
        {
            self.cache.drop_rejected(slot, job.sequence());
        }
        self.cache.release(slot);
        self.sampled.retain(|&(other, _)| other != slot);
        self.slot_allocator.release(slot);
        for (awaited, _) in &mut self.awaited {
            awaited.take_if(|&mut awaited| awaited == slot);
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.slots.iter().all(Option::is_none)
    }

    /// Samples from the running batch and starts the next, so that a GPU is at work while the
    /// caller handles the updates. A slot is idle again after its last update.
    pub(crate) fn step(&mut self) -> JobUpdates {
        let mut updates = std::mem::take(&mut self.sampled);
        updates.extend(self.sample());
        let mut deadline = Instant::now();
        let mut jobs = self.slots.iter().flatten();
        if updates.is_empty() && (!self.is_busy || jobs.all(Job::is_choosing)) {
            deadline += PATIENCE;
        }
        for (slot, job) in self.slots.iter_mut().enumerate() {
            let collected = job.iter_mut().flat_map(|job| job.collect(deadline));
            updates.extend(collected.map(|update| (slot, update)));
        }
        for of_one_slot in updates.chunk_by(|a, b| a.0 == b.0) {
            let (slot, latest) = &of_one_slot[of_one_slot.len() - 1];
            if is_last(latest) {
                self.abandon(*slot);
            } else if let Some(job) = &self.slots[*slot] {
                self.cache.drop_rejected(*slot, job.sequence());
            }
        }
        self.launch(&mut updates);
        for slot in self.awaited.iter().filter_map(|&(slot, _)| slot) {
            self.slots[slot].iter_mut().for_each(Job::look_ahead);
        }
        updates
    }

    fn sample(&mut self) -> JobUpdates {
        let awaited = std::mem::take(&mut self.awaited);
        let slots = || awaited.iter().filter_map(|&(slot, _)| slot);
        if slots().next().is_none() {
            return Vec::new();
        }
        let mut failure = None;
        let lent = (&mut self.cache, self.slots.iter_mut().map(Option::as_mut));
        let wait = || {
            let (cache, jobs) = lent;
            let mut jobs: Vec<_> = jobs.collect();
            let rows = cache.logits().map_err(|error| failure = Some(error));
            let mut rows = rows.into_iter().flatten();
            let work = awaited.iter().filter_map(|&(slot, count)| {
                let rows: Vec<_> = rows.by_ref().take(count).collect();
                Some((slot?, jobs[slot?].take()?, rows))
            });
            work.filter(|(_, _, rows)| !rows.is_empty())
                .collect::<Vec<_>>()
        };
        #[cfg(feature = "engine")]
        let advanced = self.sampler_pool.map(awaited.len(), wait, advance);
        #[cfg(not(feature = "engine"))]
        let advanced: Vec<_> = wait().into_iter().map(advance).collect();
        if let Some(failure) = failure {
            let failed = |slot| (slot, Err(Error::inference(failure.clone())));
            return slots().map(failed).collect();
        }
        let deadline = Instant::now() + PATIENCE;
        let updates = advanced.into_iter().flat_map(|(slot, updates, job)| {
            let updates = updates.into_iter().chain(job.collect(deadline));
            updates.map(move |update| (slot, update))
        });
        updates.collect()
    }

    fn launch(&mut self, updates: &mut JobUpdates) {
        self.roll_back();
        self.end_interrupted(updates);
        self.slot_allocator.begin(&mut self.slots, &mut self.cache);
        self.is_busy = self.show_picture(updates);
        let mut demands = self.demands();
        self.keep_one_set_of_factors(&mut demands);
        let streams = self.streams_among(&demands);
        let depth = (demands.iter().map(|it| self.cache.tokens(it.slot).len())).sum();
        let batch = self.cache.batch_limit();
        let prompt_room = self.prefill.room(&mut demands, streams, batch, depth);
        let shares = token_budget::divide(
            &demands,
            self.slots.len(),
            batch,
            self.widest_bridge,
            prompt_room,
        );
        let drafted = self.draft(&demands, &shares);

        let mut batched = Vec::new();
        for (slot, &share) in shares.iter().enumerate().filter(|&(_, &share)| share > 0) {
            match &mut self.slots[slot] {
                None => self.cache.pad(slot, share + drafted),
                Some(job) if demands.iter().any(|demand| demand.slot == slot) => {
                    let first_row = job.reusable().len() - 1;
                    match (self.cache).queue_with_rows(slot, job.sequence(), share, first_row) {
                        0 => job.drop_draft(),
                        rows => {
                            self.cache.queue_draft(slot, job.draft(), drafted);
                            self.awaited.push((Some(slot), rows + job.draft().len()));
                        }
                    }
                    let progress = job.progress(self.cache.tokens(slot).len());
                    updates.extend(progress.map(|step| (slot, Ok(step))));
                    batched.push(slot);
                }
                Some(_) => {}
            }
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
        self.is_busy = true;
        if let Err(failure) = self.cache.submit(cancel) {
            self.fail(&batched, &failure, updates);
        }
        #[cfg(feature = "engine")]
        self.sampler_pool.batch_has_started();
    }

    /// Takes back the drafts that a recurrent state could not take back later. If a job that is still
    /// choosing then accepts some, they are evaluated again.
    fn roll_back(&mut self) {
        for (slot, job) in self.slots.iter().enumerate() {
            if let Some(job) = job.as_ref().filter(|_| self.cache.must_undo_now(slot)) {
                self.cache.drop_rejected(slot, job.sequence());
            }
        }
    }

    /// Evaluates some cells for the oldest job that has reached a picture. They cannot share a batch.
    fn show_picture(&mut self, updates: &mut JobUpdates) -> bool {
        let is_alone = self.slots.iter().flatten().count() == 1;
        let limit = self.cache.batch_limit();
        let room = self.prefill.picture_room(limit);
        for &slot in &self.slot_allocator.by_age {
            let Some(job) =
                (self.slots[slot].as_mut()).filter(|_| !self.slot_allocator.is_waiting(slot))
            else {
                continue;
            };
            let cancel = is_alone.then(|| job.cancel().clone());
            let shown = match job.piece_after(self.cache.tokens(slot).len(), room) {
                Ok(None) => continue,
                Ok(Some((piece, _))) if piece.cells.len() > limit => Err(Error::invalid(
                    "a picture",
                    format!(
                        "it takes {} tokens at once, and a batch holds {limit}",
                        piece.cells.len()
                    ),
                    "send a smaller one",
                )),
                Ok(Some((piece, prompt))) => {
                    Ok(self.cache.show(slot, prompt, &piece, cancel.as_ref()))
                }
                Err(error) => Err(error),
            };
            match shown {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => self.fail(&[slot], &failure, updates),
                Err(error) => {
                    self.abandon(slot);
                    updates.push((slot, Err(error)));
                }
            }
            return true;
        }
        false
    }

    /// Ends the jobs that are cancelled or at their limit, or that the context cannot grow for.
    fn end_interrupted(&mut self, updates: &mut JobUpdates) {
        for slot in 0..self.slots.len() {
            if let Some(update) = self.slots[slot].as_mut().and_then(Job::interruption) {
                updates.push((slot, Ok(update)));
                self.abandon(slot);
            }
        }
        for (slot, error) in self.slot_allocator.reserve(&self.slots, &mut self.cache) {
            updates.push((slot, Err(error)));
            self.abandon(slot);
        }
    }

    fn is_ready(&self, slot: usize, job: &Job) -> bool {
        // Until it has picked, the cache holds its draft, and is longer than its sequence.
        !job.is_choosing()
            && !self.slot_allocator.is_waiting(slot)
            && job.text_after(self.cache.tokens(slot).len()) > 0
    }

    fn demands(&self) -> Vec<TokenDemand> {
        // A batch has few rows of logits. Each job may need one, and those that score share the rest.
        let jobs = || self.slots.iter().flatten();
        let spare_rows = ContextParams::DRAFT_ROWS.saturating_sub(jobs().count())
            / jobs().filter(|job| job.is_scoring()).count().max(1);
        let demand = |&slot: &usize| {
            let job = (self.slots[slot].as_ref()).filter(|job| self.is_ready(slot, job))?;
            let done = self.cache.tokens(slot).len();
            let left = job.sequence().len() - done;
            Some(TokenDemand {
                slot,
                tokens: job
                    .text_after(done)
                    .min(job.reusable().len() + spare_rows - done),
                // A reply that is evaluated again must not stall the others either.
                is_prompt: left > 1 && job.is_reading_prompt() || left > ContextParams::DRAFT_ROWS,
            })
        };
        self.slot_allocator
            .by_age
            .iter()
            .filter_map(demand)
            .collect()
    }

    fn streams_among(&mut self, demands: &[TokenDemand]) -> Streams {
        let prompts = demands.iter().filter(|it| it.is_prompt).map(|it| it.slot);
        if demands.iter().all(|demand| demand.is_prompt) {
            Streams::None
        } else if self.cache.begin_saves(prompts) {
            Streams::BehindASave
        } else {
            Streams::Running
        }
    }

    /// A LongRoPE model's short texts and long texts cannot share a batch, and so take turns.
    fn keep_one_set_of_factors(&mut self, demands: &mut Vec<TokenDemand>) {
        let factors = |demand: &TokenDemand| self.cache.factors(demand.slot);
        let other = demands.iter().map(factors).find(|&it| it != self.factors);
        self.factors = other.unwrap_or(self.factors);
        demands.retain(|demand| factors(demand) == self.factors);
    }

    /// Gives the jobs their drafts, and says how long the longest is. llama.cpp makes a pass for each
    /// length in a batch, so the others are padded to that, and a batch that has two already gets none.
    fn draft(&mut self, demands: &[TokenDemand], shares: &[usize]) -> usize {
        let is_even = |demand: &TokenDemand| demand.tokens == 1 || demands.len() == 1;
        if demands.is_empty()
            || !(demands.iter()).all(|demand| !demand.is_prompt && is_even(demand))
        {
            return 0;
        }
        let slots = Vec::from_iter(demands.iter().map(|demand| demand.slot));
        let mut jobs = Vec::from_iter((self.slots.iter_mut().enumerate()).filter_map(
            |(slot, job)| Some((slot, job.as_mut()?)).filter(|_| slots.contains(&slot)),
        ));
        let longest = jobs.iter().map(|(_, job)| job.sequence().len()).max();
        let pass = DecodePass {
            jobs: jobs.len(),
            slots: shares.iter().filter(|&&share| share > 0).count(),
            rows: shares.iter().sum(),
            room: (self.cache).room_for_draft(&slots, demands[0].tokens, longest.unwrap_or(0)),
        };
        jobs.retain(|(_, job)| job.speculates());
        let mut drafting = Vec::from_iter(
            jobs.iter_mut()
                .filter_map(|(slot, job)| job.for_drafting(*slot)),
        );
        let Some((source, drafts)) = self.drafter.draft(pass, &mut drafting, &mut self.cache)
        else {
            return 0;
        };
        let lengths =
            (jobs.iter_mut().zip(drafts)).map(|((_, job), draft)| job.try_draft(source, draft));
        lengths.max().unwrap_or(0)
    }

    fn fail(&mut self, slots: &[usize], failure: &Failure, updates: &mut JobUpdates) {
        self.awaited.clear();
        for &slot in slots {
            let interruption = self.slots[slot].as_mut().and_then(|job| {
                if failure.is_cancelled {
                    Some(job.cut_short(FinishReason::Cancelled))
                } else {
                    job.interruption()
                }
            });
            self.abandon(slot);
            updates.push((
                slot,
                interruption.ok_or_else(|| Error::inference(failure.clone())),
            ));
        }
    }
}

fn advance<'a>(
    (slot, job, mut rows): (usize, &'a mut Job, Vec<&mut [f32]>),
) -> (usize, Vec<JobUpdate>, &'a mut Job) {
    (slot, job.advance(&mut rows), job)
}

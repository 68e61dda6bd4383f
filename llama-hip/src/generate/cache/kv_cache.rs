//! Resuming each prompt from the best that its slot, another slot or RAM has.

use super::batch_builder::BatchBuilder;
use super::checkpoint_schedule::CheckpointSchedule;
use super::checkpoints;
use super::copy_cost::WORTH_COPYING;
use super::pool::{LONG_PROMPT, Pool};
use super::prompt_cache::PromptCache;
use super::rope_factors::RopeFactors;
use super::sequence_record::{SequenceRecord, common_length};
use super::sequences::{MemoryKind, SequenceSnapshot, Sequences};
use crate::media::cells;
use crate::model::LocalModel;
use crate::native::{ChunkSlice, ContextParams, Extent, Failure, NextToken, TokenKind};
use crate::plan::SpeedModel;
use crate::sample::greedy;
use crate::{Cancel, Error, Result, Token};

/// A template opens a reply in fewer tokens.
const LONGEST_OPENING: usize = 32;

/// What is kept in RAM for later prompts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CacheRetention {
    Nothing,
    Checkpoints,
    /// Those, and a prompt cache of this many bytes, or of the default size.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    Prompts(Option<u64>),
}

pub(crate) struct KvCacheManager {
    sequences: Sequences,
    prompt_cache: PromptCache,
    /// `None` if each sequence has cells of its own.
    pool: Option<Pool>,
    /// `None` if no checkpoints are taken.
    schedule: Option<CheckpointSchedule>,
    queue: BatchBuilder,
    takes_drafts: bool,
}

impl KvCacheManager {
    pub(crate) fn new(
        model: &LocalModel,
        params: ContextParams,
        retention: CacheRetention,
    ) -> Result<Self> {
        let mut sequences = Sequences::new(model, params)?;
        let idle_cells_cost = sequences.lease.params().expert_cache.bytes > 0
            || !sequences
                .context()
                .is_ok_and(|it| it.can_skip_foreign_cells());
        Ok(Self {
            pool: (params.is_pooled).then(|| Pool::new(params.sequences, idle_cells_cost)),
            prompt_cache: PromptCache::new(match retention {
                CacheRetention::Prompts(bytes) => bytes,
                CacheRetention::Nothing | CacheRetention::Checkpoints => Some(0),
            }),
            schedule: CheckpointSchedule::new(&sequences)
                .filter(|_| retention != CacheRetention::Nothing),
            queue: BatchBuilder::default(),
            takes_drafts: true,
            sequences,
        })
    }

    /// The most tokens in one sequence.
    pub(crate) fn limit(&self) -> usize {
        (self.sequences.sizes.limit).min(self.sequences.model.plan().layout().longest)
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.pool.is_some()
    }

    /// Whether there is room for one more request of `tokens`, beside those that run.
    pub(crate) fn admits(&self, tokens: usize) -> bool {
        (self.pool.as_ref()).is_none_or(|pool| pool.admits(&self.sequences, tokens))
    }

    /// From now on, a sequence's conversation may be moved to RAM for another's sake.
    pub(crate) fn release(&mut self, sequence: usize) {
        self.pool.iter_mut().for_each(|pool| pool.release(sequence));
    }

    /// Moves it there now, if the prompt cache has room. [`reuse`](Self::reuse) brings it back.
    pub(crate) fn swap_out(&mut self, sequence: usize) {
        self.release(sequence);
        self.prompt_cache.move_out(&mut self.sequences, sequence);
    }

    /// Whether another conversation can have a sequence without a wait.
    pub(crate) fn is_free_to_take(&self, sequence: usize) -> bool {
        !self.prompt_cache.would_keep(&self.sequences, sequence)
    }

    /// Whether a wait for that would hardly show beside the prefill of `prompt`.
    pub(crate) fn can_afford_saving(&self, prompt: &[Token]) -> bool {
        let known = self
            .sequences
            .records
            .iter()
            .chain(self.prompt_cache.records());
        let cached = known.map(|record| record.overlap(prompt)).max();
        self.is_pooled() && prompt.len() - cached.unwrap_or(0) >= LONG_PROMPT
    }

    /// Saves a little of an idle conversation that a later request would wait for. Says whether there was any.
    pub(crate) fn save_ahead(&mut self) -> bool {
        let idle = match &self.pool {
            Some(pool) => Vec::from_iter(pool.idle()),
            None => Vec::from_iter(0..self.sequences.records.len()),
        };
        let (free, unsaved): (Vec<_>, Vec<_>) =
            idle.into_iter().partition(|&it| self.is_free_to_take(it));
        let is_needed = free.len() < 2
            || self
                .pool
                .as_ref()
                .is_some_and(|pool| pool.will_evict(&self.sequences));
        is_needed
            && (unsaved.into_iter()).any(|it| {
                self.prompt_cache
                    .keep_slice(&mut self.sequences, it)
                    .is_some()
            })
    }

    /// The most tokens in one batch.
    pub(crate) fn batch_limit(&self) -> usize {
        self.sequences.batch_limit()
    }

    pub(crate) fn tokens(&self, sequence: usize) -> &[Token] {
        self.sequences.records[sequence].tokens()
    }

    /// How much of the start of `prompt` a sequence holds, but for its last token.
    pub(crate) fn overlap(&self, sequence: usize, prompt: &[Token]) -> usize {
        self.sequences.records[sequence].overlap(prompt)
    }

    /// Whether `prompt` goes on with, or repeats, the conversation in a sequence.
    pub(crate) fn is_continued_by(&self, sequence: usize, prompt: &[Token]) -> bool {
        self.sequences.records[sequence].is_continued_by(prompt)
    }

    /// Whether `prompt` is best served by replacing the end of that conversation, since a copy would cost more.
    pub(crate) fn is_edited_by(&self, sequence: usize, prompt: &[Token]) -> bool {
        self.sequences
            .costs
            .is_edit(&self.sequences.records[sequence], prompt)
    }

    /// Readies a sequence for `prompt`, from what it holds or from the prompt cache, into which the
    /// conversation that it held then goes.
    pub(crate) fn reuse(&mut self, sequence: usize, prompt: &[Token]) -> Result<()> {
        self.reuse_start(sequence, prompt, prompt.len())
    }

    /// The same for a text of `length`, of which only `prompt` may come from a cache.
    pub(crate) fn reuse_start(
        &mut self,
        sequence: usize,
        prompt: &[Token],
        length: usize,
    ) -> Result<()> {
        if let Some(schedule) = &mut self.schedule {
            schedule.clear(sequence);
            // Where two prompts have parted, a third may too.
            let records = self
                .sequences
                .records
                .iter()
                .chain(self.prompt_cache.records());
            schedule.mark(sequence, records.map(|record| record.overlap(prompt)).max());
        }
        self.prompt_cache.drop_unfinished();
        if let Some(pool) = &self.pool {
            pool.clear_way(
                &mut self.sequences,
                &mut self.prompt_cache,
                sequence,
                prompt,
            );
        }
        if let Some(entry) = self
            .prompt_cache
            .exchange(&mut self.sequences, sequence, prompt)
        {
            self.take_over(
                sequence,
                entry.record.clone(),
                entry.state.bytes(),
                prompt.len(),
            );
            self.prompt_cache.take_back(entry, prompt);
        }
        self.sequences
            .rewind(sequence, self.overlap(sequence, prompt));
        self.reserve(sequence, length)
    }

    /// Follows [`reuse`](Self::reuse): takes more of `prompt` from another sequence, and plans its
    /// checkpoints.
    pub(crate) fn begin(&mut self, sequence: usize, prompt: &[Token]) {
        if let Some((reach, donor)) = self.sequences.donor(sequence, prompt) {
            let gain = reach.saturating_sub(self.tokens(sequence).len());
            if self.sequences.memory != MemoryKind::Complete {
                self.copy_through_ram(donor, sequence, gain, prompt.len());
            } else if gain >= WORTH_COPYING {
                self.sequences.copy(donor, sequence);
            }
            self.sequences
                .rewind(sequence, self.overlap(sequence, prompt));
        }

        let tokenizer = self.sequences.model.tokenizer();
        let ends_message =
            |&index: &usize| tokenizer.kind(prompt[index]) == TokenKind::EndOfGeneration;
        let ends: Vec<_> = (0..prompt.len()).filter(ends_message).collect();
        let last_end = (ends.last().copied()).filter(|end| prompt.len() - end <= LONGEST_OPENING);
        self.sequences.records[sequence].asked = last_end.unwrap_or(prompt.len());
        self.sequences.records[sequence].checkpoints.anchor = ends.first().copied().unwrap_or(0);
        // Each checkpoint ends a batch, which on a GPU costs as much as many tokens.
        let on_gpu = |speed: &SpeedModel| (4 * speed.tokens_for_a_batch()).max(LONG_PROMPT);
        let nearest =
            (self.sequences.model.plan().layout().speed.as_ref()).map_or(WORTH_COPYING, on_gpu);
        self.mark(sequence, checkpoints::places(prompt.len(), &ends, nearest));
    }

    /// Replaces a sequence with a whole state, if there is room for that and for `tokens`.
    fn take_over(&mut self, sequence: usize, record: SequenceRecord, state: &[u8], tokens: usize) {
        self.sequences.clear(sequence);
        if self.make_room(sequence, record.len().max(tokens)).is_ok() {
            self.sequences.take_over(sequence, record, state);
        }
    }

    fn make_room(&mut self, sequence: usize, tokens: usize) -> Result<()> {
        match &mut self.pool {
            Some(pool) => pool.claim(
                &mut self.sequences,
                &mut self.prompt_cache,
                sequence,
                tokens,
            ),
            None => self.sequences.reserve(tokens),
        }
    }

    /// llama.cpp's own copy leaves a recurrent state shared until the next batch, so only plain KV caches use it.
    fn copy_through_ram(
        &mut self,
        from: usize,
        to: usize,
        gain: usize,
        tokens: usize,
    ) -> Option<()> {
        let size = (self.sequences.saved_size(from, Extent::Whole))
            .filter(|&size| self.sequences.costs.favour_copying(gain, 2 * size))?;
        let room = self.prompt_cache.evict(&self.sequences.lease, size)?;
        let state = self.sequences.save(from, (room, size))?;
        let record = self.sequences.records[from].clone();
        self.take_over(to, record, state.bytes(), tokens);
        Some(())
    }

    /// Asks for checkpoints at these lengths of a sequence's prompt, if the model needs any.
    pub(crate) fn mark(&mut self, sequence: usize, lengths: impl IntoIterator<Item = usize>) {
        if let Some(schedule) = &mut self.schedule {
            schedule.mark(sequence, lengths);
        }
    }

    /// Readies a sequence for a text of `tokens`, at the cost of all that is kept in RAM if need be.
    pub(crate) fn reserve(&mut self, sequence: usize, tokens: usize) -> Result<()> {
        self.sequences.rescale(sequence, tokens);
        match self.make_room(sequence, tokens) {
            Err(Error::OutOfMemory(_)) if self.pool.as_ref().is_none_or(Pool::has_one_request) => {
                self.release(sequence);
                self.prompt_cache.clear();
                (self.sequences.records.iter_mut())
                    .for_each(|record| record.checkpoints.truncate(0));
                self.make_room(sequence, tokens)
            }
            reserved => reserved,
        }
    }

    /// Empties a sequence whose rope factors do not suit a text of `tokens`.
    pub(crate) fn rescale(&mut self, sequence: usize, tokens: usize) {
        self.sequences.rescale(sequence, tokens);
    }

    /// Only sequences with equal ones may share a batch.
    pub(crate) fn factors(&self, sequence: usize) -> RopeFactors {
        self.sequences.records[sequence].factors()
    }

    /// Begins the checkpoint that is due, if any is, and gives the length at which the next one is.
    fn advance_checkpoints(&mut self, sequence: usize) -> Option<usize> {
        (self.schedule.as_mut()?).advance(&mut self.sequences, &mut self.prompt_cache, sequence)
    }

    /// Begins the checkpoints that are due in `prompts`, and says whether the next batch has any state to copy.
    pub(crate) fn begin_saves(&mut self, prompts: impl IntoIterator<Item = usize>) -> bool {
        for sequence in prompts {
            self.advance_checkpoints(sequence);
        }
        self.sequences.context().is_ok_and(|it| it.is_saving())
    }

    /// Adds up to `count` of the new tokens in `whole` to the next batch, and stops before a
    /// checkpoint. Says whether that reached the end, in which case the batch gives logits for it.
    pub(crate) fn queue(&mut self, sequence: usize, whole: &[Token], count: usize) -> bool {
        self.queue_with_rows(sequence, whole, count, whole.len() - 1) > 0
    }

    /// The same with logits for each token from the place `first_row` on. Says how many that are.
    pub(crate) fn queue_with_rows(
        &mut self,
        sequence: usize,
        whole: &[Token],
        count: usize,
        first_row: usize,
    ) -> usize {
        self.queue.factors = self.factors(sequence);
        let start = self.tokens(sequence).len();
        if whole.len() - start >= LONG_PROMPT && self.sequences.lease.params().on_gpu {
            self.prompt_cache.expect(&mut self.sequences, whole.len());
        }
        let checkpoint = self.advance_checkpoints(sequence);
        let end = (whole.len().min(start + count)).min(checkpoint.unwrap_or(usize::MAX));
        for (position, &token) in whole.iter().enumerate().take(end).skip(start) {
            (self.queue).push(&mut self.sequences, sequence, token, position >= first_row);
        }
        end.saturating_sub(start.max(first_row))
    }

    /// Starts a batch of `piece` alone, whose cells come next in `prompt`.
    pub(crate) fn show(
        &mut self,
        sequence: usize,
        prompt: &[Token],
        piece: &ChunkSlice<'_>,
        cancel: Option<&Cancel>,
    ) -> Result<(), Failure> {
        self.sequences.show(sequence, prompt, piece, cancel)
    }

    /// How many tokens can be tried, and be taken back, after `count` new ones in each of `sequences`.
    /// The longest of those then has `length`.
    pub(crate) fn room_for_draft(&self, sequences: &[usize], count: usize, length: usize) -> usize {
        let longest = (sequences.iter()).map(|&sequence| self.factors(sequence).longest_text());
        let longest = longest.fold(self.sequences.cells().min(self.limit()), usize::min);
        let has_cells = (self.pool.as_ref()).is_none_or(|pool| pool.has_slack(&self.sequences));
        let room = (longest.saturating_sub(length)).min(self.sequences.undoable(sequences, count));
        usize::from(self.takes_drafts && has_cells) * room
    }

    pub(crate) fn has_head(&self) -> bool {
        self.sequences.has_head()
    }

    /// The draft head's `length` tokens to follow each sequence's next token, which is given.
    pub(crate) fn draft(
        &mut self,
        next: &[(usize, Token)],
        length: usize,
    ) -> Option<Vec<Vec<Token>>> {
        let place = |&(sequence, token): &(usize, Token)| {
            let record = &self.sequences.records[sequence];
            let position = record.position(record.len());
            NextToken {
                sequence,
                token,
                position,
            }
        };
        let starts = Vec::from_iter(next.iter().map(place));
        self.sequences
            .context()
            .ok()?
            .draft(&starts, length, greedy)
    }

    /// Adds tokens that each give logits, and then fillers up to `length`.
    pub(crate) fn queue_draft(&mut self, sequence: usize, draft: &[Token], length: usize) {
        (draft.iter())
            .for_each(|&token| self.queue.push(&mut self.sequences, sequence, token, true));
        (self.queue).pad_draft(&mut self.sequences, sequence, length - draft.len());
    }

    /// Whether a sequence's last batch can be taken back now, and no longer once anything else is evaluated.
    pub(crate) fn must_undo_now(&self, sequence: usize) -> bool {
        self.sequences.may_roll_back.contains(&sequence)
    }

    /// Takes back what the last batch put into a sequence and `whole` has not taken, and a part of a
    /// picture that is only begun.
    pub(crate) fn drop_rejected(&mut self, sequence: usize, whole: &[Token]) {
        let begun = cells::whole(whole, self.tokens(sequence).len());
        self.sequences.rewind(sequence, begun);
        let tokens = self.tokens(sequence);
        let sure = (tokens.len().saturating_sub(ContextParams::DRAFT_ROWS)).min(whole.len());
        let length = sure + common_length(&tokens[sure..], &whole[sure..]);
        if self.is_pooled() && matches!(self.sequences.memory, MemoryKind::Window(_)) {
            // While its draft waited, another sequence may have taken the start of its window.
            return self.sequences.rewind(sequence, length);
        }
        self.takes_drafts &= self.sequences.undo(sequence, length);
    }

    /// Adds tokens for the next batch alone, unless they could not be taken back.
    pub(crate) fn pad(&mut self, sequence: usize, count: usize) {
        self.queue.pad(&mut self.sequences, sequence, count);
    }

    pub(crate) fn submit(&mut self, cancel: Option<&Cancel>) -> Result<(), Failure> {
        self.queue.submit(&mut self.sequences, cancel)
    }

    /// Waits for the batch, and gives the logits in the order that their tokens were queued.
    pub(crate) fn logits(&mut self) -> Result<Vec<&mut [f32]>, Failure> {
        self.sequences.context()?.logits()
    }

    /// Evaluates what is new in `tokens`, which are not empty, and gives the logits after them.
    pub(crate) fn evaluate(&mut self, sequence: usize, tokens: &[Token]) -> Result<&[f32]> {
        self.reuse(sequence, tokens)?;
        self.begin(sequence, tokens);
        let mut done = false;
        while !done {
            done = self.queue(sequence, tokens, self.batch_limit());
            self.submit(None).map_err(Error::inference)?;
        }
        let mut rows = self.logits().map_err(Error::inference)?;
        Ok(rows.pop().unwrap_or_default())
    }

    pub(crate) fn clear(&mut self, sequence: usize) {
        self.sequences.clear(sequence);
    }

    /// `None` for a sequence that is empty or cannot be saved.
    pub(crate) fn save(&mut self, sequence: usize) -> Option<SequenceSnapshot> {
        self.sequences.snapshot(sequence)
    }

    pub(crate) fn restore(&mut self, sequence: usize, snapshot: SequenceSnapshot) {
        self.sequences.restore(sequence, snapshot);
    }
}

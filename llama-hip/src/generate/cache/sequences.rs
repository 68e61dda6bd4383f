//! A context, and a record of what each of its sequences has evaluated.

use std::sync::Arc;

use super::checkpoints::Checkpoint;
use super::copy_cost::CopyCost;
use super::rope_factors::RopeFactors;
use super::saved_state::SavedState;
use super::sequence_record::SequenceRecord;
use crate::media::cells;
use crate::model::LocalModel;
use crate::native::{Batch, ChunkSlice, ContextParams, Decoder, Extent, Failure, Interrupt};
use crate::plan::{Lease, Sizes, StateBuffer};
use crate::{Cancel, Error, Result, Token};

/// Evaluated tokens, and the model's memory of them.
pub(crate) struct SequenceSnapshot {
    pub(crate) tokens: Vec<Token>,
    pub(crate) state: Vec<u8>,
}

/// How far a model's memory can be rewound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryKind {
    /// To any token.
    Complete,
    /// As far as the layers that see only this many tokens still have those.
    Window(usize),
    /// Not at all.
    Recurrent,
}

pub(super) struct Sequences {
    pub(super) model: LocalModel,
    pub(super) memory: MemoryKind,
    pub(super) records: Vec<SequenceRecord>,
    pub(super) sizes: Sizes,
    pub(super) costs: CopyCost,
    /// `None` after it failed to grow.
    context: Option<Decoder>,
    /// Those whose recurrent state can still take back some of the last batch. llama.cpp does not know
    /// when it has lost those copies, and would go back to another sequence's.
    pub(super) may_roll_back: Vec<usize>,
    pub(super) lease: Lease,
}

impl Sequences {
    /// `params` has the size that the context may grow to.
    pub(super) fn new(model: &LocalModel, params: ContextParams) -> Result<Self> {
        let layout = model.plan().layout();
        let sizes = layout.sizes(params);
        let first = layout.with_expert_cache(params.sized(params.sequences, sizes.doubled(0)));
        let start = |params| {
            model
                .lease(params)
                .and_then(|lease| Ok((lease.new_decoder()?, lease)))
        };
        let least = params.sized(params.sequences, sizes.least(0)).modest();
        let (context, lease) = match start(first) {
            Err(_) if first != least => start(least),
            started => started,
        }?;
        if !context.is_causal() {
            return Err(Error::Unsupported {
                action: "generate text",
                fix: "use it for embeddings, or load a language model",
            });
        }
        let native = &model.weights().native;
        let factors =
            (model.weights().short_context).map_or(RopeFactors::Fixed, RopeFactors::Short);
        let mut sequences = Self {
            model: model.clone(),
            memory: match native.sliding_window() {
                _ if native.is_recurrent() => MemoryKind::Recurrent,
                0 => MemoryKind::Complete,
                window => MemoryKind::Window(window),
            },
            records: vec![SequenceRecord::new(factors); params.sequences],
            sizes,
            costs: CopyCost::of(model),
            context: Some(context),
            may_roll_back: Vec::new(),
            lease,
        };
        sequences.fill_expert_cache();
        Ok(sequences)
    }

    /// Prompts take what the cache has and add nothing to it, so a small batch of any tokens fills it.
    fn fill_expert_cache(&mut self) {
        if self.lease.params().expert_cache.bytes > 0
            && let Some(context) = &mut self.context
        {
            let (mut batch, vocabulary) = (Batch::default(), self.model.info().vocabulary_size());
            for place in 0..ContextParams::DRAFT_ROWS - 1 {
                batch.push(((place + 1) * 7919 % vocabulary) as Token, place, 0, false);
            }
            // A fault shows again in the first real batch.
            let _ = context.decode(&batch, Interrupt::default());
            self.clear(0);
        }
    }

    pub(super) fn context(&mut self) -> Result<&mut Decoder, Failure> {
        (self.context.as_mut()).ok_or_else(|| Failure::new("there is no context"))
    }

    /// The most cells that a sequence can have now.
    pub(super) fn cells(&self) -> usize {
        (self.context.as_ref()).map_or(0, |context| context.cells() / self.lease.params().parts())
    }

    pub(super) fn batch_limit(&self) -> usize {
        (self.context.as_ref()).map_or(0, |context| {
            context.batch_limit().min(self.lease.params().batch())
        })
    }

    /// How many of a sequence's tokens in a batch can be taken back, if all of `sequences` have `count` before those.
    pub(super) fn undoable(&self, sequences: &[usize], count: usize) -> usize {
        if self.memory != MemoryKind::Recurrent {
            return usize::MAX;
        }
        // llama.cpp would split any other batch, and its second part could move the states of the first.
        let span =
            (sequences.iter().max().zip(sequences.iter().min())).map(|(max, min)| max - min + 1);
        let is_whole = self.lease.params().is_pooled || span == Some(sequences.len());
        let rollback = self
            .context
            .as_ref()
            .filter(|_| is_whole)
            .map(|it| it.rollback());
        rollback.map_or(0, |rollback| (rollback + 1).saturating_sub(count))
    }

    pub(super) fn has_head(&self) -> bool {
        self.context.as_ref().is_some_and(Decoder::has_head)
    }

    /// The context, ready for a batch with `factors`.
    pub(super) fn context_with(&mut self, factors: RopeFactors) -> Result<&mut Decoder, Failure> {
        self.may_roll_back.clear();
        let context = self.context()?;
        if factors != RopeFactors::Fixed {
            context.scale_rope(factors.longest_text())?;
        }
        Ok(context)
    }

    /// Empties a sequence that was evaluated with other rope factors than a text of `tokens` has.
    pub(super) fn rescale(&mut self, sequence: usize, tokens: usize) {
        let factors = self.records[sequence].factors();
        if !factors.suit(tokens) {
            self.records[sequence] = SequenceRecord::new(factors.for_text(tokens));
            self.clear(sequence);
        }
    }

    /// Whether a sequence can go back to `length` without a checkpoint.
    fn remembers(&self, sequence: usize, length: usize) -> bool {
        let next = || self.records[sequence].position(length) + 1;
        match self.memory {
            MemoryKind::Complete => true,
            MemoryKind::Window(window) => (self.context.as_ref())
                .and_then(|context| context.oldest_position(sequence))
                .is_some_and(|oldest| oldest <= next().saturating_sub(window)),
            MemoryKind::Recurrent => false,
        }
    }

    /// How much of `prompt` a sequence can resume from.
    pub(super) fn reach(&self, sequence: usize, prompt: &[Token]) -> usize {
        let overlap = self.records[sequence].overlap(prompt);
        if self.remembers(sequence, overlap) {
            return overlap;
        }
        self.reach_of_copy(&self.records[sequence], prompt)
    }

    /// The same for a saved state, which has nothing from before its sliding window.
    pub(super) fn reach_of_copy(&self, record: &SequenceRecord, prompt: &[Token]) -> usize {
        match record.overlap(prompt) {
            overlap if self.memory == MemoryKind::Complete || overlap == record.len() => overlap,
            overlap => record.checkpoints.reach(overlap),
        }
    }

    /// How much of `prompt` a copy of the best other sequence gives, and which that is.
    pub(super) fn donor(&self, sequence: usize, prompt: &[Token]) -> Option<(usize, usize)> {
        (self.records.iter().zip(0..))
            .filter(|&(_, other)| other != sequence)
            .map(|(record, other)| (self.reach_of_copy(record, prompt), other))
            .max()
    }

    /// Keeps the first `length` tokens of a sequence, or as many of them as the model can go back to.
    pub(super) fn rewind(&mut self, sequence: usize, length: usize) {
        let length = cells::whole(self.records[sequence].tokens(), length);
        if length >= self.records[sequence].len() || self.remembers(sequence, length) {
            self.undo(sequence, length);
        } else {
            self.fall_back(sequence, length);
        }
    }

    /// Evaluates `piece`, whose cells come next in `prompt`.
    pub(super) fn show(
        &mut self,
        sequence: usize,
        prompt: &[Token],
        piece: &ChunkSlice<'_>,
        cancel: Option<&Cancel>,
    ) -> Result<(), Failure> {
        let record = &mut self.records[sequence];
        let start = record.len() - piece.cells.start;
        let place = (sequence, record.position(start));
        record.extend(&prompt[start..][piece.cells.clone()]);
        let factors = record.factors();
        let decoded = (self.context_with(factors))
            .and_then(|context| context.decode_picture(piece, place, cancel));
        decoded.inspect_err(|failure| {
            self.rewind(sequence, if failure.is_cancelled { start } else { 0 })
        })
    }

    /// Takes back some of the last batch, which even a sliding window allows. Says whether the model could.
    pub(super) fn undo(&mut self, sequence: usize, length: usize) -> bool {
        let is_possible = self.memory != MemoryKind::Recurrent
            || length == 0
            || self.may_roll_back.contains(&sequence);
        let is_done = length >= self.records[sequence].len()
            || is_possible && self.truncate(sequence, length).is_ok();
        if !is_done {
            self.fall_back(sequence, length);
        }
        is_done
    }

    fn truncate(&mut self, sequence: usize, length: usize) -> Result<(), Failure> {
        let position = self.records[sequence].position(length);
        self.may_roll_back.retain(|&other| other != sequence);
        self.context()?.truncate(sequence, position)?;
        self.records[sequence].truncate(length);
        Ok(())
    }

    /// Goes back to the last checkpoint within `length`, or else to the start.
    fn fall_back(&mut self, sequence: usize, length: usize) {
        let checkpoint = self.records[sequence].checkpoints.within(length).cloned();
        let mut restore = |checkpoint: Arc<Checkpoint>| {
            self.finish_saves();
            let state = checkpoint.state.bytes();
            let state = state.ok_or_else(|| Failure::new("a checkpoint was not saved"))?;
            (self.context()?).restore(sequence, Extent::Checkpoint, state)?;
            self.truncate(sequence, checkpoint.length)
        };
        if checkpoint.is_none_or(|checkpoint| restore(checkpoint).inspect_err(report).is_err()) {
            self.clear(sequence);
        }
    }

    pub(super) fn clear(&mut self, sequence: usize) {
        self.records[sequence] = SequenceRecord::new(self.records[sequence].factors());
        // If even this fails, the next batch is refused for its positions.
        let _ = self.truncate(sequence, 0);
    }

    /// Gives each sequence, or the pool, room for `tokens`. If there is no memory for that, the present context stays.
    pub(super) fn reserve(&mut self, tokens: usize) -> Result<()> {
        self.model.plan().check_files()?;
        if self.context.is_some() && self.cells() >= tokens {
            return Ok(());
        }

        self.model.plan().swap_idle(None);
        let (sizes, count, params) = (self.sizes, self.records.len(), self.lease.params());
        let state_bytes = (0..count)
            .filter_map(|sequence| self.saved_size(sequence, Extent::Whole))
            .sum();
        let least = params.sized(count, sizes.least(tokens)).modest();
        let roomy = match params.expert_cache.bytes {
            0 => params.sized(count, sizes.doubled(tokens)),
            // Each cell takes from the experts.
            _ => (self.model.plan().layout())
                .with_expert_cache(params.sized(count, sizes.least(tokens + tokens / 16))),
        };
        let mut change = |params| self.lease.change(params, state_bytes);
        let can_carry = change(roomy).or_else(|_| change(least))?;

        let carried = (0..count).filter(|_| can_carry);
        let states: Vec<_> = carried.map(|sequence| self.state(sequence)).collect();
        self.finish_saves();
        // The old one goes first: both may not fit.
        self.context = None;
        self.may_roll_back.clear();
        let emptied = (self.records.iter()).map(|record| SequenceRecord::new(record.factors()));
        let emptied = emptied.collect();
        let records = std::mem::replace(&mut self.records, emptied);
        let refusal = self.allocate([least, params]).err();
        self.fill_expert_cache();
        for (sequence, (record, state)) in records.into_iter().zip(states).enumerate() {
            if let Some(state) = state {
                self.take_over(sequence, record, &state);
            }
        }
        refusal
            .filter(|_| self.cells() < tokens)
            .map_or(Ok(()), Err)
    }

    /// Makes the context of the lease. Where a device refuses that, it makes the first of `smaller`
    /// that it can, and still gives the refusal.
    fn allocate(&mut self, smaller: [ContextParams; 2]) -> Result<()> {
        let refusal = self
            .lease
            .new_decoder()
            .map(|context| self.context = Some(context));
        for params in smaller {
            if self.context.is_none() && self.lease.change(params, 0).is_ok() {
                self.context = self.lease.new_decoder().ok();
            }
        }
        refusal
    }

    /// `None` for a sequence that is empty or cannot be saved.
    pub(super) fn saved_size(&mut self, sequence: usize, extent: Extent) -> Option<usize> {
        self.records[sequence].tokens().first()?;
        self.context().ok()?.saved_size(sequence, extent).ok()
    }

    /// Fills `room` with the `size` bytes of a whole state, as [`saved_size`](Self::saved_size) gave them.
    pub(super) fn save(
        &mut self,
        sequence: usize,
        (mut room, size): (StateBuffer, usize),
    ) -> Option<StateBuffer> {
        let saved = (self.context().ok()?).save(sequence, room.resized(size));
        saved.inspect_err(report).ok().map(|()| room)
    }

    /// The same for any state, which the next batch copies on its way.
    pub(super) fn begin_save(
        &mut self,
        sequence: usize,
        extent: Extent,
        room: (StateBuffer, usize),
    ) -> Option<SavedState> {
        let begun = SavedState::begin(self.context().ok()?, (sequence, extent), room);
        begun.inspect_err(report).ok()
    }

    pub(super) fn finish_saves(&mut self) {
        self.context.iter_mut().for_each(Decoder::finish_saves);
    }

    /// A whole state that is soon gone again, and so has no place in the plan.
    fn state(&mut self, sequence: usize) -> Option<Vec<u8>> {
        let size = self.saved_size(sequence, Extent::Whole)?;
        let mut state = vec![0; size + self.records[sequence].factors().tag().len()];
        state.truncate(size);
        let saved = (self.context().ok()?).save(sequence, &mut state);
        saved.inspect_err(report).ok().map(|()| state)
    }

    /// Gives a sequence a whole state that it has room for, or else leaves it empty.
    pub(super) fn take_over(&mut self, sequence: usize, record: SequenceRecord, state: &[u8]) {
        self.clear(sequence);
        let restore = |context: &mut Decoder| context.restore(sequence, Extent::Whole, state);
        match self.context().and_then(restore).inspect_err(report) {
            Ok(()) => self.records[sequence] = record,
            Err(_) => self.clear(sequence),
        }
    }

    /// Makes `to` a copy of `from` on the device.
    pub(super) fn copy(&mut self, from: usize, to: usize) {
        self.clear(to);
        let copied = self.context().and_then(|context| context.copy(from, to));
        match copied.inspect_err(report) {
            Ok(()) => self.records[to] = self.records[from].clone(),
            Err(_) => self.clear(to),
        }
    }

    pub(super) fn snapshot(&mut self, sequence: usize) -> Option<SequenceSnapshot> {
        let mut state = self.state(sequence)?;
        state.extend(self.records[sequence].factors().tag());
        let tokens = self.records[sequence].tokens().to_vec();
        Some(SequenceSnapshot { tokens, state })
    }

    /// Takes over a snapshot if it fits; otherwise the sequence is left empty.
    pub(super) fn restore(
        &mut self,
        sequence: usize,
        SequenceSnapshot { tokens, state }: SequenceSnapshot,
    ) {
        self.clear(sequence);
        let of_model = self.records[sequence].factors();
        let mut possible = [0, usize::MAX]
            .map(|tokens| of_model.for_text(tokens))
            .into_iter();
        let tagged = possible.find_map(|it| Some((it, state.strip_suffix(it.tag())?)));
        if tokens.len() <= self.sizes.limit
            && self.reserve(tokens.len()).inspect_err(report_loss).is_ok()
            && let Some((factors, state)) = tagged
        {
            let mut record = SequenceRecord::new(factors);
            record.extend(&tokens);
            self.take_over(sequence, record, state);
        }
    }
}

fn report(failure: &Failure) {
    report_loss(&Error::inference(failure.clone()));
}

/// A lost state costs time and no answer, so the request goes on.
fn report_loss(error: &Error) {
    tracing::warn!(target: "llama_hip", "tokens must be evaluated again: {}", error.message());
}

//! The prompt cache: conversations that have left their slots, in RAM.

use super::saved_state::SavedState;
use super::sequence_record::SequenceRecord;
use super::sequences::Sequences;
use super::spare_buffer::SpareBuffer;
use super::state_size::StateSize;
use crate::Token;
use crate::native::Extent;
use crate::plan::{CachePolicy, Lease, StateBuffer};

/// Upstream's server has the same.
const DEFAULT_BYTES: u64 = 8 << 30;
/// Each request is compared with them all.
const MOST_ENTRIES: usize = 128;
/// Saving a shorter conversation delays nobody.
const NOTICEABLE_TOKENS: usize = 256;
/// What is saved between two looks at the queue: a few milliseconds' worth.
const SLICE_BYTES: usize = 4 << 20;

struct Entry {
    record: SequenceRecord,
    state: SavedState,
}

/// An entry that is being restored.
pub(super) struct LentEntry {
    pub(super) record: SequenceRecord,
    pub(super) state: StateBuffer,
}

/// A conversation that is being saved while no request waits.
struct Unfinished {
    sequence: usize,
    size: usize,
    done: usize,
    state: StateBuffer,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.state.capacity + self.record.checkpoints.bytes()
    }
}

pub(super) struct PromptCache {
    limit: usize,
    policy: CachePolicy,
    /// The least recently used first.
    entries: Vec<Entry>,
    /// Of the last entry that left, or made for a conversation that will come.
    spare: Option<SpareBuffer>,
    state_size: StateSize,
    unfinished: Option<Unfinished>,
}

impl PromptCache {
    /// `None` is the default size.
    pub(super) fn new(bytes: Option<u64>) -> Self {
        Self {
            limit: (bytes.unwrap_or(DEFAULT_BYTES).try_into()).unwrap_or(usize::MAX),
            policy: match bytes {
                Some(1..) => CachePolicy::TakeAll,
                Some(0) | None => CachePolicy::LeaveAsMuch,
            },
            entries: Vec::new(),
            spare: None,
            state_size: StateSize::default(),
            unfinished: None,
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &SequenceRecord> {
        self.entries.iter().map(|entry| &entry.record)
    }

    /// Whether it has that very conversation.
    pub(super) fn holds(&self, record: &SequenceRecord) -> bool {
        (self.records())
            .any(|kept| kept.factors() == record.factors() && kept.tokens() == record.tokens())
    }

    /// Whether a sequence's conversation would be copied here before it is replaced.
    pub(super) fn would_keep(&self, sequences: &Sequences, sequence: usize) -> bool {
        let record = &sequences.records[sequence];
        self.limit > 0
            && record.len() >= NOTICEABLE_TOKENS.max(sequences.costs.fewest_saved)
            && !self.holds(record)
    }

    /// Keeps the conversation that `prompt` is about to replace in a sequence, and lends the entry
    /// that serves `prompt` best. Each is done only where it pays for its copy.
    pub(super) fn exchange(
        &mut self,
        sequences: &mut Sequences,
        sequence: usize,
        prompt: &[Token],
    ) -> Option<LentEntry> {
        let wanted = self.take_best(sequences, sequence, prompt);
        let record = &sequences.records[sequence];
        if !record.is_continued_by(prompt) {
            let lost = sequences.costs.missed_tokens(record, prompt);
            self.keep(
                sequences,
                sequence,
                lost,
                wanted.as_ref().map_or(0, Entry::bytes),
            );
        }
        let Entry { record, state } = wanted?;
        sequences.finish_saves();
        let state = state.into_buffer()?;
        Some(LentEntry { record, state })
    }

    /// Takes back what [`exchange`](Self::exchange) lent, unless `prompt` goes on with it.
    pub(super) fn take_back(&mut self, LentEntry { record, state }: LentEntry, prompt: &[Token]) {
        if record.is_continued_by(prompt) {
            self.spare = Some(SpareBuffer::used(state));
        } else {
            let state = SavedState::complete(state);
            self.entries.push(Entry { record, state });
        }
    }

    /// Has other threads make RAM ready for a conversation of `tokens`, unless an entry would have to make way.
    pub(super) fn expect(&mut self, sequences: &mut Sequences, tokens: usize) -> Option<()> {
        let left = Some(self.left_of(self.limit)).filter(|&left| left > 0)?;
        let size = self.state_size.expected(sequences, tokens)?;
        // A larger one stays, or two prompts that take turns would each replace the other's.
        if self
            .spare
            .as_ref()
            .is_none_or(|spare| spare.capacity < size)
            && with_margin(size) <= left
        {
            self.spare = None;
            let buffer = sequences.lease.store(with_margin(size), self.policy)?;
            self.spare = SpareBuffer::map(buffer, size, sequences.lease.params().threads);
        }
        Some(())
    }

    /// Says whether it now holds the sequence's conversation.
    pub(super) fn keep_all(&mut self, sequences: &mut Sequences, sequence: usize) -> bool {
        self.keep(sequences, sequence, sequences.records[sequence].len(), 0)
            .is_some()
    }

    /// Empties a sequence, whose conversation is kept if it can be.
    pub(super) fn move_out(&mut self, sequences: &mut Sequences, sequence: usize) {
        self.keep_all(sequences, sequence);
        sequences.clear(sequence);
    }

    /// Saves a little more of a sequence's conversation. `None` if that cannot or need not be kept.
    pub(super) fn keep_slice(&mut self, sequences: &mut Sequences, sequence: usize) -> Option<()> {
        let mut unfinished = match self.unfinished.take().filter(|it| it.sequence == sequence) {
            Some(unfinished) => unfinished,
            None => {
                let (state, size) =
                    self.room_for(sequences, sequence, sequences.records[sequence].len(), 0)?;
                Unfinished {
                    sequence,
                    size,
                    done: 0,
                    state,
                }
            }
        };
        let Unfinished { size, done, .. } = unfinished;
        unfinished.done = size.min(done + SLICE_BYTES);
        let start = unfinished.state.resized(unfinished.done);
        (sequences.context().ok()?)
            .save_part(sequence, size, start, done)
            .ok()?;
        if unfinished.done < size {
            self.unfinished = Some(unfinished);
        } else {
            self.entries.push(Entry {
                record: sequences.records[sequence].clone(),
                state: SavedState::complete(unfinished.state),
            });
        }
        Some(())
    }

    /// Any batch may move what was left to save.
    pub(super) fn drop_unfinished(&mut self) {
        self.spare = self
            .unfinished
            .take()
            .map(|it| SpareBuffer::used(it.state))
            .or(self.spare.take());
    }

    fn take_best(
        &mut self,
        sequences: &Sequences,
        sequence: usize,
        prompt: &[Token],
    ) -> Option<Entry> {
        let (reach, index) = (self.entries.iter().zip(0..))
            .map(|(entry, index)| (sequences.reach_of_copy(&entry.record, prompt), index))
            .max()?;
        let elsewhere = sequences
            .donor(sequence, prompt)
            .map_or(0, |(reach, _)| reach);
        let in_slots = sequences.reach(sequence, prompt).max(elsewhere);
        let gain = reach.saturating_sub(in_slots);
        let bytes = self.entries[index].state.size;
        (sequences.costs.favour_copying(gain, bytes)).then(|| self.entries.remove(index))
    }

    /// Saves a conversation of which `lost` tokens would be missed. `taken` bytes are lent out, and count.
    fn keep(
        &mut self,
        sequences: &mut Sequences,
        sequence: usize,
        lost: usize,
        taken: usize,
    ) -> Option<()> {
        if !self.holds(&sequences.records[sequence]) {
            let room = self.room_for(sequences, sequence, lost, taken)?;
            self.entries.push(Entry {
                record: sequences.records[sequence].clone(),
                state: sequences.begin_save(sequence, Extent::Whole, room)?,
            });
        }
        Some(())
    }

    /// With the size of the state.
    fn room_for(
        &mut self,
        sequences: &mut Sequences,
        sequence: usize,
        lost: usize,
        taken: usize,
    ) -> Option<(StateBuffer, usize)> {
        if self.limit == 0 {
            return None;
        }
        let size = sequences.saved_size(sequence, Extent::Whole)?;
        let record = &sequences.records[sequence];
        let limit = (self.limit.checked_sub(taken + record.checkpoints.bytes()))
            .filter(|&limit| size <= limit && sequences.costs.favour_saving(lost, size))?;
        let is_outdated = |entry: &mut Entry| {
            entry.record.factors() == record.factors()
                && entry.record.is_continued_by(record.tokens())
        };
        for outdated in self.entries.extract_if(.., is_outdated) {
            let spare = outdated.state.into_buffer().map(SpareBuffer::used);
            self.spare = spare.filter(|it| it.suits(size)).or(self.spare.take());
        }
        Some((self.room(&sequences.lease, size, limit)?, size))
    }

    /// Room for one more state of `size`, with which all take at most `limit`. The oldest make way.
    fn room(&mut self, lease: &Lease, size: usize, limit: usize) -> Option<StateBuffer> {
        let capacity = with_margin(size).min(limit);
        loop {
            let left = self.left_of(limit);
            let spare = (self.spare).take_if(|it| it.suits(size) || it.capacity + capacity > left);
            let spare = spare.filter(|it| it.suits(size) && it.capacity <= left);
            let new = || (capacity <= left).then(|| lease.store(capacity, self.policy))?;
            if self.entries.len() < MOST_ENTRIES
                && let Some(room) = spare.and_then(SpareBuffer::take).or_else(new)
            {
                return Some(room);
            }
            if self.spare.take().is_none() {
                self.spare = (self.take_oldest()?.state.into_buffer()).map(SpareBuffer::used);
            }
        }
    }

    fn left_of(&self, limit: usize) -> usize {
        limit.saturating_sub(self.entries.iter().map(Entry::bytes).sum())
    }

    fn take_oldest(&mut self) -> Option<Entry> {
        (!self.entries.is_empty()).then(|| self.entries.remove(0))
    }

    /// RAM for a running request, at the cost of the entries if need be.
    pub(super) fn evict(&mut self, lease: &Lease, size: usize) -> Option<StateBuffer> {
        loop {
            match lease.store(size, self.policy) {
                None if self.spare.take().is_some() || self.take_oldest().is_some() => {}
                room => return room,
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        (self.spare, self.unfinished) = (None, None);
    }
}

/// So that a buffer can be used again for a conversation that has grown.
fn with_margin(size: usize) -> usize {
    size + size / 8
}

//! The prompt cache: conversations that have left their slots, in RAM.

use super::sequence_record::SequenceRecord;
use super::sequences::Sequences;
use crate::Token;
use crate::native::Extent;
use crate::plan::{CachePolicy, Lease, StateBuffer};

/// Upstream's server has the same.
const DEFAULT_BYTES: u64 = 8 << 30;
/// Each request is compared with them all.
const MOST_ENTRIES: usize = 128;

struct Entry {
    record: SequenceRecord,
    state: StateBuffer,
}

impl Entry {
    fn bytes(&self) -> usize {
        self.state.capacity() + self.record.checkpoints.bytes()
    }
}

pub(super) struct PromptCache {
    limit: usize,
    policy: CachePolicy,
    /// The least recently used first.
    entries: Vec<Entry>,
    /// Of the last entry that left. New pages would take longer to map than to fill.
    spare: Option<StateBuffer>,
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
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &SequenceRecord> {
        self.entries.iter().map(|entry| &entry.record)
    }

    /// Keeps the conversation that `prompt` is about to replace in a sequence, and gives that sequence
    /// the entry that serves `prompt` best. Each is done only where it pays for its copy.
    pub(super) fn exchange(
        &mut self,
        sequences: &mut Sequences,
        sequence: usize,
        prompt: &[Token],
    ) {
        let wanted = self.take_best(sequences, sequence, prompt);
        if self.limit > 0 && !sequences.records[sequence].is_continued_by(prompt) {
            let taken = wanted.as_ref().map_or(0, Entry::bytes);
            self.keep(sequences, sequence, prompt, taken);
        }
        let Some(entry) = wanted else { return };
        sequences.clear(sequence);
        let length = entry.record.len().max(prompt.len());
        if sequences.reserve(length).is_ok() {
            sequences.take_over(sequence, entry.record.clone(), entry.state.bytes());
        }
        if entry.record.is_continued_by(prompt) {
            self.spare = Some(entry.state);
        } else {
            self.entries.push(entry);
        }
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
        let bytes = self.entries[index].state.bytes().len();
        (sequences.costs.favour_copying(gain, bytes)).then(|| self.entries.remove(index))
    }

    /// `taken` bytes are out of the prompt cache for now, and count.
    fn keep(
        &mut self,
        sequences: &mut Sequences,
        sequence: usize,
        prompt: &[Token],
        taken: usize,
    ) -> Option<()> {
        let size = sequences.saved_size(sequence, Extent::Whole)?;
        let record = &sequences.records[sequence];
        let lost = record.len() - record.overlap(prompt);
        let limit = (self.limit.checked_sub(taken + record.checkpoints.bytes()))
            .filter(|&limit| size <= limit && sequences.costs.favour_copying(lost, size))?;
        (self.entries).retain(|entry| {
            entry.record.factors() != record.factors()
                || !entry.record.is_continued_by(record.tokens())
        });
        let room = self.room(&sequences.lease, size, limit)?;
        self.entries.push(Entry {
            record: record.clone(),
            state: sequences.save(sequence, Extent::Whole, (room, size))?,
        });
        Some(())
    }

    /// Room for one more state of `size`, with which all take at most `limit`. The oldest make way.
    fn room(&mut self, lease: &Lease, size: usize, limit: usize) -> Option<StateBuffer> {
        // With a margin, it can be used again for a conversation that has grown.
        let capacity = (size + size / 8).min(limit);
        loop {
            let left = limit.saturating_sub(self.entries.iter().map(Entry::bytes).sum());
            let fits =
                |spare: &StateBuffer| (size..=left.min(2 * size)).contains(&spare.capacity());
            let spare = self.spare.take().filter(fits);
            let new = || (capacity <= left).then(|| lease.store(capacity, self.policy))?;
            if self.entries.len() < MOST_ENTRIES
                && let Some(room) = spare.or_else(new)
            {
                return Some(room);
            }
            self.spare = Some(self.take_oldest()?.state);
        }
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
        self.spare = None;
    }
}

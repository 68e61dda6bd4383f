//! When each sequence's prompt gets a checkpoint.

use std::collections::BTreeSet;

use super::checkpoints::Checkpoint;
use super::prompt_cache::PromptCache;
use super::sequences::{MemoryKind, Sequences};
use crate::native::Extent;

/// The fewest tokens between checkpoints, from a small one to one that holds a wide window.
const GAPS: (usize, usize) = (16, 256);

pub(super) struct CheckpointSchedule {
    gap: usize,
    /// For each sequence, the lengths that are still to get one.
    marks: Vec<BTreeSet<usize>>,
}

impl CheckpointSchedule {
    /// `None` for a model that needs no checkpoints.
    pub(super) fn new(sequences: &Sequences) -> Option<Self> {
        let gap = match sequences.memory {
            MemoryKind::Complete => return None,
            MemoryKind::Window(window) => (window / 4).clamp(GAPS.0, GAPS.1),
            MemoryKind::Recurrent => GAPS.0,
        };
        Some(Self {
            gap: gap.max(sequences.costs.fewest_saved),
            marks: vec![BTreeSet::new(); sequences.records.len()],
        })
    }

    pub(super) fn clear(&mut self, sequence: usize) {
        self.marks[sequence].clear();
    }

    pub(super) fn mark(&mut self, sequence: usize, lengths: impl IntoIterator<Item = usize>) {
        self.marks[sequence].extend(lengths);
    }

    /// Takes the checkpoint that is due, if any is, and gives the length at which the next one is.
    pub(super) fn advance(
        &mut self,
        sequences: &mut Sequences,
        prompt_cache: &mut PromptCache,
        sequence: usize,
    ) -> Option<usize> {
        let record = &sequences.records[sequence];
        let length = record.len();
        let earliest = length.max(record.checkpoints.reach(length) + self.gap);
        let next = *self.marks[sequence].range(earliest..).next()?;
        if next > length {
            return Some(next);
        }
        self.marks[sequence].remove(&length);
        take(sequences, prompt_cache, sequence, length);
        self.advance(sequences, prompt_cache, sequence)
    }
}

fn take(
    sequences: &mut Sequences,
    prompt_cache: &mut PromptCache,
    sequence: usize,
    length: usize,
) -> Option<()> {
    let size = sequences.saved_size(sequence, Extent::Checkpoint)?;
    let checkpoints = &mut sequences.records[sequence].checkpoints;
    checkpoints.make_room(length, size);
    let room = loop {
        match prompt_cache.evict(&sequences.lease, size) {
            Some(room) => break room,
            None if checkpoints.thin(length) => {}
            None => return None,
        }
    };
    let state = sequences.begin_save(sequence, Extent::Checkpoint, (room, size))?;
    (sequences.records[sequence].checkpoints).push(Checkpoint { length, state });
    Some(())
}

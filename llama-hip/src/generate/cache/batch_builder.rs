//! The next batch, and how it changes the sequences.

use std::collections::BTreeMap;

use super::rope_factors::RopeFactors;
use super::sequences::{MemoryKind, Sequences};
use crate::native::{Batch, Failure, Interrupt};
use crate::{Cancel, Token};

/// Fewer cells of other sequences cost less than the kernel that skips them.
const WORTH_SKIPPING: usize = 4096;
/// Stands in a record for a filler. No vocabulary has it, so it goes with a draft's rejected tokens.
const FILLER: Token = 1 << 28;

#[derive(Default)]
pub(super) struct BatchBuilder {
    batch: Batch,
    /// A batch has one set for all of its sequences.
    pub(super) factors: RopeFactors,
    /// Each sequence that has fillers, and its length without them.
    padded: Vec<(usize, usize)>,
}

impl BatchBuilder {
    pub(super) fn push(&mut self, to: &mut Sequences, sequence: usize, token: Token, output: bool) {
        let record = &mut to.records[sequence];
        (self.batch).push(token, record.position(record.len()), sequence, output);
        record.extend(&[token]);
    }

    /// Adds tokens for this batch alone, unless they could not be taken back.
    pub(super) fn pad(&mut self, to: &mut Sequences, sequence: usize, count: usize) {
        if count == 0 || is_irreversible(to, to.records[sequence].len()) {
            return;
        }
        to.rewind(sequence, to.cells() - count);
        self.padded.push((sequence, to.records[sequence].len()));
        (0..count).for_each(|_| self.push(to, sequence, 0, false));
    }

    /// Adds tokens after a draft that is shorter than the batch's others.
    pub(super) fn pad_draft(&mut self, to: &mut Sequences, sequence: usize, count: usize) {
        if to.memory != MemoryKind::Recurrent {
            return self.pad(to, sequence, count);
        }
        // Such a state goes back only once after a batch.
        let record = &mut to.records[sequence];
        for _ in 0..count {
            (self.batch).push(0, record.position(record.len()), sequence, false);
            record.extend(&[FILLER]);
        }
    }

    /// Starts the batch. If that fails, its sequences are emptied; if it is cancelled, they keep what
    /// came before it.
    pub(super) fn submit(
        &mut self,
        to: &mut Sequences,
        cancel: Option<&Cancel>,
    ) -> Result<(), Failure> {
        let starts = || self.starts(to).into_values();
        let part = (to.model.plan().layout().speed.as_ref())
            .filter(|_| cancel.is_some())
            .and_then(|speed| speed.part(self.batch.len(), starts().max().unwrap_or(0)));
        // A recurrent state is changed in place, and a cancel sets it back to a checkpoint.
        let cancel =
            cancel.filter(|_| part.is_some() || !starts().any(|start| is_irreversible(to, start)));
        let interrupt = Interrupt { cancel, part };
        let params = to.lease.params();
        let skips = (params.is_pooled && params.on_gpu).then(|| {
            let held: usize = to.records.iter().map(|record| record.len()).sum();
            let own = self.batch.sequences().map(|it| to.records[it].len()).min();
            held - own.unwrap_or(held) >= WORTH_SKIPPING
        });
        let decoded = to.context_with(self.factors).and_then(|context| {
            skips.map_or(Ok(()), |skips| context.skip_foreign_cells(skips))?;
            context.decode(&self.batch, interrupt)
        });
        if let Err(failure) = &decoded {
            for (sequence, start) in self.starts(to) {
                to.rewind(sequence, if failure.is_cancelled { start } else { 0 });
            }
        } else if to.memory == MemoryKind::Recurrent {
            let starts = self.starts(to);
            let mut counts = (starts.iter()).map(|(&it, start)| to.records[it].len() - start);
            let (each, sequences) = (
                self.batch.len() / starts.len(),
                Vec::from_iter(starts.keys().copied()),
            );
            if counts.all(|count| count == each) && to.undoable(&sequences, each - 1) > 0 {
                to.may_roll_back = sequences;
            }
        }
        for (sequence, length) in self.padded.drain(..) {
            to.undo(sequence, length);
        }
        self.batch.clear();
        decoded
    }

    /// Each sequence in the batch, and its length without it.
    fn starts(&self, sequences: &Sequences) -> BTreeMap<usize, usize> {
        let mut starts = BTreeMap::new();
        for sequence in self.batch.sequences() {
            let length = sequences.records[sequence].len();
            *starts.entry(sequence).or_insert(length) -= 1;
        }
        starts
    }
}

/// Whether a sequence of `length` would lose tokens by going back there.
fn is_irreversible(sequences: &Sequences, length: usize) -> bool {
    length > 0 && sequences.memory == MemoryKind::Recurrent
}

//! Whether to copy a state or to evaluate its tokens. No clock decides that, so a run can be repeated.

use super::sequence_record::SequenceRecord;
use crate::Token;
use crate::model::LocalModel;
use crate::plan::SpeedModel;

/// Fewer tokens cost about one pass over the weights, which their prompt makes anyway.
pub(super) const WORTH_COPYING: usize = 32;
/// The arithmetic that takes as long as copying a byte out to RAM, on a CPU and on a fast GPU.
const OPERATIONS_A_BYTE: (u64, u64) = (100, 4000);

#[derive(Clone, Copy)]
pub(super) struct CopyCost {
    parameters: u64,
    operations_a_byte: u64,
    is_on_gpu: bool,
    /// Fewer are not worth saving a state for: evaluating them again delays a request no more than the copy would.
    pub(super) fewest_saved: usize,
}

impl CopyCost {
    pub(super) fn of(model: &LocalModel) -> Self {
        let (on_cpu, on_gpu) = OPERATIONS_A_BYTE;
        let is_on_gpu = model.plan().context.on_gpu;
        let speed = model.plan().layout().speed.as_ref();
        Self {
            fewest_saved: (speed.filter(|speed| speed.is_measured()))
                .map_or(0, SpeedModel::tokens_in_an_instant),
            is_on_gpu,
            parameters: model.info().parameter_count(),
            operations_a_byte: if is_on_gpu { on_gpu } else { on_cpu },
        }
    }

    /// The tokens of `record` that `prompt` would replace, weighed by the chance that they are wanted again.
    /// An end that was edited seldom is, and a GPU's copies are dear.
    pub(super) fn missed_tokens(self, record: &SequenceRecord, prompt: &[Token]) -> usize {
        let lost = record.len() - record.overlap(prompt);
        match self.is_on_gpu && 2 * lost < record.len() {
            true => lost / 8,
            false => lost,
        }
    }

    /// Whether `prompt` only edits the end of `record`, and what it replaces will not be missed.
    pub(super) fn is_edit(self, record: &SequenceRecord, prompt: &[Token]) -> bool {
        self.is_on_gpu
            && 2 * record.overlap(prompt) > record.len()
            && self.missed_tokens(record, prompt) < 2 * WORTH_COPYING
    }

    /// Whether to save a state of `bytes`, of which `tokens` may be wanted again.
    pub(super) fn favour_saving(self, tokens: usize, bytes: usize) -> bool {
        tokens >= self.fewest_saved && self.favour_copying(tokens, bytes)
    }

    /// Whether to copy a state of `bytes`, if that saves evaluating `tokens`.
    pub(super) fn favour_copying(self, tokens: usize, bytes: usize) -> bool {
        // A token takes two operations for each weight, and its attention at least one for each byte of the state.
        let evaluating = (2 * self.parameters + bytes as u64).saturating_mul(tokens as u64);
        tokens >= WORTH_COPYING && evaluating > self.operations_a_byte * bytes as u64
    }
}

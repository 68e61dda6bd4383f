//! Whether to copy a state or to evaluate its tokens. No clock decides that, so a run can be repeated.

use crate::Model;

/// Fewer tokens cost about one pass over the weights, which their prompt makes anyway.
pub(super) const WORTH_COPYING: usize = 32;
/// The arithmetic that takes as long as copying a byte out to RAM, on a CPU and on a fast GPU.
const OPERATIONS_A_BYTE: (u64, u64) = (100, 4000);

#[derive(Clone, Copy)]
pub(super) struct CopyCost {
    parameters: u64,
    operations_a_byte: u64,
}

impl CopyCost {
    pub(super) fn of(model: &Model) -> Self {
        let (on_cpu, on_gpu) = OPERATIONS_A_BYTE;
        Self {
            parameters: model.info().parameter_count(),
            operations_a_byte: if model.plan().context.on_gpu {
                on_gpu
            } else {
                on_cpu
            },
        }
    }

    /// Whether to copy a state of `bytes`, if that saves evaluating `tokens`.
    pub(super) fn favour_copying(self, tokens: usize, bytes: usize) -> bool {
        // A token takes two operations for each weight, and its attention at least one for each byte of the state.
        let evaluating = (2 * self.parameters + bytes as u64).saturating_mul(tokens as u64);
        tokens >= WORTH_COPYING && evaluating > self.operations_a_byte * bytes as u64
    }
}

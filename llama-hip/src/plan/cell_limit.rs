//! The longest cache that the GPUs can address, however much memory they have.
//!
//! A layer's keys are one tensor, and llama.cpp aborts if that is larger than a Vulkan buffer can be.

use super::estimator::SMALLEST_CONTEXT;
use crate::device::Accelerator;
use crate::native::{ContextParams, Failure, Native};
use crate::{KvCache, ModelInfo, Shortfall};

#[derive(Clone)]
pub(super) struct CellLimit {
    /// Over all sequences.
    cells: usize,
    device: String,
}

impl CellLimit {
    pub(super) fn new(
        native: Native,
        gpus: &[Accelerator],
        info: &ModelInfo,
        kv_cache: KvCache,
    ) -> Result<Self, Failure> {
        let mut limit = Self {
            cells: usize::MAX,
            device: String::new(),
        };
        let cell_bytes = kv_cache.bytes(info.cache_width());
        for gpu in gpus {
            let largest = native.largest_tensor(&gpu.device)?;
            let cells = largest.and_then(|bytes| bytes.checked_div(cell_bytes));
            if let Some(cells) = cells.filter(|&cells| cells < limit.cells as u64) {
                (limit.cells, limit.device) = (cells as usize, gpu.name.clone());
            }
        }
        Ok(limit)
    }

    /// llama.cpp rounds each sequence's cells up.
    pub(super) fn most_each(&self, sequences: usize) -> usize {
        self.cells / sequences / SMALLEST_CONTEXT * SMALLEST_CONTEXT
    }

    pub(super) fn shortfall(&self, context: ContextParams) -> Option<Shortfall> {
        let each = context.cells_each();
        (each > self.most_each((context.cells / each.max(1)).max(1))).then(|| Shortfall {
            device: self.device.clone(),
            cause: format!(
                "a cache of {} tokens is needed, and the driver's largest buffer holds {}",
                context.cells, self.cells
            ),
            would_fit: None,
        })
    }
}

//! What one placement of the weights takes with a context. Each measurement reads the vocabulary
//! again, so it is remembered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::limits::{less, plus};
use crate::native::{ContextParams, Failure, ModelParams};
use crate::weights::Files;

pub(super) const SMALLEST_CONTEXT: usize = 256;
/// Even measuring takes memory for each cell, so larger engines are extrapolated.
const MAX_MEASURED_CELLS: usize = 1 << 21;

pub(crate) struct MemoryEstimator {
    files: Arc<Files>,
    params: ModelParams,
    known: Mutex<HashMap<ContextParams, Vec<u64>>>,
}

impl MemoryEstimator {
    pub(super) fn new(files: &Arc<Files>, params: ModelParams) -> Self {
        Self {
            files: Arc::clone(files),
            params,
            known: Mutex::default(),
        }
    }

    pub(crate) fn params(&self) -> &ModelParams {
        &self.params
    }

    /// The weights and `context` together.
    pub(super) fn total(&self, context: ContextParams) -> Result<Vec<u64>, Failure> {
        let step = MAX_MEASURED_CELLS / 2;
        if context.sequences > 1 && context.cells > MAX_MEASURED_CELLS {
            let [low, high] =
                [step, 2 * step].map(|cells| self.total(ContextParams { cells, ..context }));
            let (low, high) = (low?, high?);
            let each: Vec<_> = (less(&high, &low).iter())
                .map(|bytes| bytes.div_ceil(step as u64))
                .collect();
            return Ok(plus(&high, context.cells - 2 * step, &each));
        }
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        // It changes no allocation, and is settled only after the plan.
        let context = ContextParams {
            all_on_gpu: false,
            ..context
        };
        if let Some(bytes) = known().get(&context) {
            return Ok(bytes.clone());
        }
        let gone = || Failure::new("the file has been moved or replaced");
        let path = self.files.path().ok_or_else(gone)?;
        let bytes = self.params.measure(path, &context)?;
        known().insert(context, bytes.clone());
        Ok(bytes)
    }

    /// The weights alone. llama.cpp measures them only with a context, but two of the smallest
    /// sequences have twice the cache, state and batch of one.
    pub(super) fn weights(&self, like: ContextParams) -> Result<Vec<u64>, Failure> {
        let one = self.total(like.sized(1, SMALLEST_CONTEXT))?;
        let two = self.total(like.sized(2, SMALLEST_CONTEXT))?;
        Ok(less(&one, &less(&two, &one)))
    }
}

//! What one placement of the weights takes with a context. Each measurement reads the file's
//! header again, so it is remembered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::limits::{less, plus};
use crate::lock::lock;
use crate::native::{ContextParams, ExpertCache, Failure, Measurement, ModelParams};
use crate::weights::Files;

pub(super) const SMALLEST_CONTEXT: usize = 256;
/// Even measuring takes memory for each cell, so larger engines are extrapolated.
const MAX_MEASURED_CELLS: usize = 1 << 21;

pub(crate) struct MemoryEstimator {
    files: Arc<Files>,
    params: ModelParams,
    known: Mutex<HashMap<ContextParams, Measurement>>,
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
        if context.expert_cache.bytes > 0 {
            let mut total = self.total(ContextParams {
                expert_cache: ExpertCache::default(),
                ..context
            })?;
            total[0] += context.expert_cache.bytes;
            return Ok(total);
        }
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
        Ok(self.measure(context)?.total)
    }

    /// The weights alone. llama.cpp measures them only with a context, so any that is known serves.
    pub(super) fn weights(&self, like: ContextParams) -> Result<Vec<u64>, Failure> {
        let known = lock(&self.known).values().next().cloned();
        let measure = || self.measure(like.sized(1, SMALLEST_CONTEXT));
        Ok(known.map_or_else(measure, Ok)?.weights)
    }

    fn measure(&self, context: ContextParams) -> Result<Measurement, Failure> {
        // It changes no allocation, and is settled only after the plan.
        let context = ContextParams {
            all_on_gpu: false,
            ..context
        };
        if let Some(known) = lock(&self.known).get(&context) {
            return Ok(known.clone());
        }
        let gone = || Failure::new("the file has been moved or replaced");
        let measured = (self.params).measure(self.files.path().ok_or_else(gone)?, &context)?;
        lock(&self.known).insert(context, measured.clone());
        Ok(measured)
    }
}

//! A model's memory plan, and the contexts that are made under it.

use super::Weights;
use super::limits::Limits;
use crate::native::{Context, ContextParams};
use crate::{Error, Fit, Result};

pub(super) const SMALLEST_CONTEXT: usize = 256;

pub(crate) struct MemoryPlan {
    /// For one sequence of the full context size.
    pub(crate) context: ContextParams,
    /// A context that the user sized is allocated whole; a fitted one grows as it fills.
    pub(crate) is_fixed: bool,
    pub(super) limits: Limits,
}

impl MemoryPlan {
    pub(crate) fn new_context(&self, weights: &Weights, params: ContextParams) -> Result<Context> {
        if !weights.native.is_single_stage() {
            return Err(Error::Unsupported {
                action: "run: it is an encoder-decoder or diffusion model",
                fix: "use a decoder-only language model or an embedding model",
            });
        }
        Context::new(&weights.native, params).map_err(|failure| {
            if !failure.is_out_of_memory {
                return Error::inference(failure);
            }
            // Only a GPU is tried: RAM is promised beyond what exists, and using it ends the process.
            let fits = |smaller: &ContextParams| {
                params.on_gpu && Context::new(&weights.native, *smaller).is_ok()
            };
            self.limits
                .refused(failure, halvings(params).find(fits).map(as_fit))
        })
    }

    /// Checks a context larger than the one planned for, and lowers it to what fits if that is allowed.
    #[cfg(feature = "engine")]
    pub(crate) fn fit_context(
        &self,
        weights: &Weights,
        wanted: ContextParams,
        may_shrink: bool,
    ) -> Result<ContextParams> {
        // Measuring reads the file again. If that has gone, the allocation itself decides.
        let shortfall_of = |params: &ContextParams| {
            self.limits.shortfall(
                &weights
                    .native
                    .params()
                    .measure(&weights.path, params)
                    .ok()?,
            )
        };
        let Some(mut shortfall) = shortfall_of(&wanted) else {
            return Ok(wanted);
        };
        match halvings(wanted).find(|smaller| shortfall_of(smaller).is_none()) {
            Some(smaller) if may_shrink => return Ok(smaller),
            smaller => shortfall.would_fit = smaller.map(as_fit),
        }
        Err(Error::OutOfMemory(Box::new(shortfall)))
    }
}

fn halvings(params: ContextParams) -> impl Iterator<Item = ContextParams> {
    let halve = |params: &ContextParams| {
        Some(ContextParams {
            cells: params.cells / 2,
            ..*params
        })
        .filter(|half| half.cells / half.sequences >= SMALLEST_CONTEXT)
    };
    std::iter::successors(halve(&params), halve)
}

fn as_fit(params: ContextParams) -> Fit {
    Fit {
        gpu_layers: None,
        context_size: params.cells / params.sequences,
    }
}

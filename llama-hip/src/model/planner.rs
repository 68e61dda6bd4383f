//! Fitting the layers and the context to memory, and saying what would fit when they do not.

use std::path::Path;

use super::ModelOptions;
use super::limits::Limits;
use super::memory::{MemoryPlan, SMALLEST_CONTEXT};
use crate::device::Gpu;
use crate::native::{ContextParams, ModelParams, Native};
use crate::{Error, Fit, Result, Shortfall};

/// The context shrinks this far before any layer leaves the GPU.
const USEFUL_CONTEXT: usize = 4096;

pub(super) struct Planner<'a> {
    pub(super) native: Native,
    pub(super) path: &'a Path,
    pub(super) options: &'a ModelOptions,
    pub(super) weight_bytes: u64,
    /// With the context size that is wanted.
    pub(super) context: ContextParams,
}

/// Which settings fitting may lower.
#[derive(Clone, Copy)]
struct Freedom {
    layers: bool,
    context_down_to: Option<usize>,
}

impl Planner<'_> {
    pub(super) fn plan(&self, gpus: &[Gpu]) -> Result<(ModelParams, MemoryPlan)> {
        let pageable = if self.options.mmap == Some(false) {
            0
        } else {
            self.weight_bytes
        };
        let limits = Limits::new(self.native, gpus, self.options.memory_budget, pageable)?;
        let (layers, context) = (
            self.options.gpu_layers.is_none(),
            self.options.context_size.is_none(),
        );
        let fit = |layers, floor| {
            self.fit(
                gpus,
                &limits,
                Freedom {
                    layers,
                    context_down_to: floor,
                },
            )
        };

        let mut outcome = fit(layers, context.then_some(USEFUL_CONTEXT))?;
        if outcome.is_err() && context {
            outcome = fit(layers, Some(SMALLEST_CONTEXT))?;
        }
        let mut shortfall = match outcome {
            Ok((model, context)) => {
                let plan = MemoryPlan {
                    context,
                    is_fixed: self.options.context_size.is_some(),
                    limits,
                };
                return Ok((model, plan));
            }
            Err(shortfall) => shortfall,
        };
        for floor in [USEFUL_CONTEXT, SMALLEST_CONTEXT] {
            if let Ok((model, context)) = fit(true, Some(floor))? {
                shortfall.would_fit = Some(Fit {
                    gpu_layers: model.gpu_layers.filter(|_| !gpus.is_empty()),
                    context_size: context.cells,
                });
                break;
            }
        }
        Err(Error::OutOfMemory(Box::new(shortfall)))
    }

    fn fit(
        &self,
        gpus: &[Gpu],
        limits: &Limits,
        freedom: Freedom,
    ) -> Result<Result<(ModelParams, ContextParams), Shortfall>> {
        let refused = |failure| self.native.refusal(self.path, failure);
        let devices: Vec<_> = gpus
            .iter()
            .map(|gpu| gpu.backend_device().clone())
            .collect();
        let mut model = ModelParams::new(
            self.native,
            &devices,
            &self.options.gpu_split,
            self.options.mmap,
        );
        model.gpu_layers = self.options.gpu_layers.filter(|_| !freedom.layers);
        let mut context = ContextParams {
            on_gpu: !gpus.is_empty(),
            ..self.context
        };

        // Most models fit as they are, and each measurement reads the vocabulary again.
        let mut needs = model.measure(self.path, &context).map_err(refused)?;
        if limits.is_tight(&needs) && (freedom.layers || freedom.context_down_to.is_some()) {
            model
                .fit(
                    self.path,
                    &mut context,
                    &limits.margins(),
                    freedom.context_down_to,
                )
                .map_err(refused)?;
            if context.on_gpu && model.gpu_layers == Some(0) {
                // A GPU with no layer on it would be a CPU run that gives no reason.
                model.gpu_layers = Some(1);
            }
            needs = model.measure(self.path, &context).map_err(refused)?;
        }
        Ok(limits.shortfall(&needs).map_or(Ok((model, context)), Err))
    }
}

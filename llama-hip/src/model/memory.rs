//! Fitting the layers and the context to memory, and saying what would fit when they do not.

use std::fmt;
use std::path::Path;

use super::{Model, ModelOptions};
use crate::device::{self, Gpu};
use crate::native::{Context, ContextParams, Failure, ModelParams, Native};
use crate::{Error, Result};

/// The context shrinks this far before any layer leaves the GPU.
const USEFUL_CONTEXT: usize = 4096;
const SMALLEST_CONTEXT: usize = 256;
const GIB: u64 = 1 << 30;
/// Where a driver reports no figure, the allocation itself decides.
const UNKNOWN_MEMORY: u64 = 1 << 50;

/// Settings that fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fit {
    /// For [`ModelOptions::gpu_layers`]; `None` where it needs no setting.
    pub gpu_layers: Option<usize>,
    /// For [`ModelOptions::context_size`].
    pub context_size: usize,
}

/// How much memory was missing, and what would fit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shortfall {
    /// The device that is short.
    pub device: String,
    /// What was needed, in words.
    pub cause: String,
    /// `None` if no setting makes the model fit.
    pub would_fit: Option<Fit>,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "out of memory on {}: {}\nfix: ",
            self.device, self.cause
        )?;
        match self.would_fit {
            Some(Fit {
                gpu_layers: Some(layers),
                context_size,
            }) => write!(
                formatter,
                "{layers} GPU layers with a context of {context_size} tokens would fit"
            ),
            Some(Fit {
                gpu_layers: None,
                context_size,
            }) => write!(formatter, "a context of {context_size} tokens would fit"),
            None => formatter.write_str(
                "free some memory, raise the budget, or use a smaller model or quantisation",
            ),
        }
    }
}

struct Pool {
    name: String,
    /// What ggml reports as free.
    reported: u64,
    /// What we may take.
    limit: u64,
}

/// The memory that a model may take: a pool for each of its GPUs, or one for RAM.
pub(crate) struct Limits(Vec<Pool>);

impl Limits {
    /// `pageable` bytes of mapped weights need not all be in RAM at once.
    fn new(native: Native, gpus: &[Gpu], budget: Option<u64>, pageable: u64) -> Result<Self> {
        let mut pools: Vec<_> = gpus
            .iter()
            .map(|gpu| Pool {
                name: gpu.name().to_owned(),
                reported: gpu.backend_device().memory_free,
                limit: gpu.memory_free().unwrap_or(UNKNOWN_MEMORY),
            })
            .collect();
        if pools.is_empty() {
            let total = device::ram(native)?;
            pools.push(Pool {
                name: "the CPU".into(),
                reported: total,
                limit: total.max(pageable + total / 4),
            });
        }
        let total: u64 = pools.iter().map(|pool| pool.limit).sum();
        if let Some(budget) = budget.filter(|&budget| budget < total) {
            for pool in &mut pools {
                pool.limit =
                    (u128::from(pool.limit) * u128::from(budget) / u128::from(total)) as u64;
            }
        }
        Ok(Self(pools))
    }

    /// What fitting leaves free. It aims below the limit, for the driver and for its own estimates.
    fn margins(&self) -> Vec<u64> {
        self.0
            .iter()
            .map(|pool| {
                pool.reported
                    .saturating_sub(pool.limit - (pool.limit / 8).min(GIB))
            })
            .collect()
    }

    fn shortfall(&self, needs: &[u64]) -> Option<Shortfall> {
        let (pool, need) = self
            .0
            .iter()
            .zip(needs)
            .find(|&(pool, &need)| need > pool.limit)?;
        Some(Shortfall {
            device: pool.name.clone(),
            cause: format!(
                "{} MiB are needed, and {} MiB are available",
                need.div_ceil(1 << 20),
                pool.limit >> 20
            ),
            would_fit: None,
        })
    }

    /// An allocation failed although it was planned for: something else took the memory.
    pub(super) fn refused(&self, failure: Failure, would_fit: Option<Fit>) -> Error {
        let device = self
            .0
            .iter()
            .map(|pool| pool.name.as_str())
            .collect::<Vec<_>>()
            .join(" or ");
        Error::OutOfMemory(Box::new(Shortfall {
            device,
            cause: failure.0,
            would_fit,
        }))
    }
}

pub(super) struct Plan {
    pub(super) model: ModelParams,
    pub(super) context: ContextParams,
    pub(super) limits: Limits,
}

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
    pub(super) fn plan(&self, gpus: &[Gpu]) -> Result<Plan> {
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
                return Ok(Plan {
                    model,
                    context,
                    limits,
                });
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
        let refused = |failure| Error::load(self.native, self.path, failure);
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
        let margins = limits.margins();
        let is_tight = limits
            .0
            .iter()
            .zip(&needs)
            .zip(&margins)
            .any(|((pool, need), margin)| pool.reported > 0 && need + margin > pool.reported);
        if is_tight && (freedom.layers || freedom.context_down_to.is_some()) {
            model
                .fit(self.path, &mut context, &margins, freedom.context_down_to)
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

impl Model {
    pub(crate) fn new_context(&self, params: ContextParams) -> Result<Context> {
        let loaded = self.loaded();
        if !loaded.native.is_single_stage() {
            return Err(Error::Unsupported {
                action: "run: it is an encoder-decoder or diffusion model",
                fix: "use a decoder-only language model or an embedding model",
            });
        }
        Context::new(&loaded.native, params).map_err(|failure| {
            if !failure.is_out_of_memory() {
                return Error::inference(failure);
            }
            // Only a GPU is tried: RAM is promised beyond what exists, and using it ends the process.
            let fits = |smaller: &ContextParams| {
                params.on_gpu && Context::new(&loaded.native, *smaller).is_ok()
            };
            loaded
                .memory
                .refused(failure, halvings(params).find(fits).map(as_fit))
        })
    }

    /// Checks a context larger than the one planned for, and lowers it to what fits if that is allowed.
    #[cfg(feature = "engine")]
    pub(crate) fn fit_context(
        &self,
        wanted: ContextParams,
        may_shrink: bool,
    ) -> Result<ContextParams> {
        let loaded = self.loaded();
        // Measuring reads the file again. If that has gone, the allocation itself decides.
        let shortfall_of = |params: &ContextParams| {
            loaded
                .memory
                .shortfall(&loaded.native.params().measure(self.path(), params).ok()?)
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

//! Fitting the layers and the context to memory, and saying what would fit when they do not.

use std::path::Path;
use std::sync::Arc;

use super::cell_limit::CellLimit;
use super::estimator::{MemoryEstimator, SMALLEST_CONTEXT};
use super::layout::Layout;
use super::limits::{Limits, less, plus, within};
use super::projector::PlannedProjector;
use super::refusals::Refusals;
use super::search;
use super::speculation;
use super::split::{Split, Splitter};
use super::tuning::{Trial, Tuner};
use crate::device::{Accelerator, Gpu, Host};
use crate::native::{ContextParams, DraftHead, Failure, ModelParams, Native, Speculation};
use crate::weights::Files;
use crate::{Error, Fit, ModelInfo, ModelOptions, Result, Shortfall};

/// The context shrinks this far before any layer leaves the GPU.
pub(crate) const USEFUL_CONTEXT: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Planner<'a> {
    pub(crate) native: Native,
    pub(crate) host: &'a Host,
    pub(crate) path: &'a Path,
    pub(crate) files: &'a Arc<Files>,
    pub(crate) info: &'a ModelInfo,
    pub(crate) options: &'a ModelOptions,
    /// With a sequence, of the size that is wanted, for each context that was declared.
    pub(crate) context: ContextParams,
    /// The most tokens that one sequence may want.
    pub(crate) longest: usize,
    pub(crate) projector: Option<&'a PlannedProjector>,
    /// One that is known to suit the model.
    pub(crate) head: Option<&'a DraftHead>,
    /// The plan of a model that will share the memory.
    pub(crate) beside: Option<&'a Layout>,
    pub(crate) refusals: &'a Refusals,
}

/// Which settings fitting may lower.
#[derive(Clone, Copy)]
struct Freedom<'a> {
    layers: bool,
    context_down_to: usize,
    /// One that is already settled.
    split: Option<&'a Split>,
}

impl Planner<'_> {
    /// llama.cpp counts the output layer too.
    pub(crate) fn layers(&self) -> usize {
        self.info.layer_count().map_or(0, |blocks| blocks as usize) + 1
    }

    /// Those that should be off the CPU.
    pub(crate) fn wanted_layers(&self) -> usize {
        self.layers()
            .min(self.options.gpu_layers.unwrap_or(usize::MAX))
    }

    /// The same, without flash attention if one of `gpus` gets that wrong.
    pub(super) fn for_gpus(mut self, gpus: &[Gpu]) -> Self {
        if gpus.iter().any(Gpu::forbids_flash_attention) {
            self.context.flash_attention = Some(false);
        }
        self
    }

    pub(crate) fn plan(&self, gpus: &[Accelerator]) -> Result<Layout> {
        let limits = Limits::new(gpus, self.host, self.options.memory_budget);
        let limits = limits.after_others(self.options.released);
        let of_projector = self.projector.map(|it| it.needs(gpus)).transpose()?;
        let limits = limits.beside_mapped(self.options.beside_mapped.unwrap_or(0));
        let limits = limits.beside(&self.needs_of_other(gpus));
        let limits = limits.beside(&of_projector.unwrap_or_default());
        let limits = limits.capped(&self.refusals.caps(gpus));
        let devices: Vec<_> = gpus.iter().map(|gpu| gpu.device.clone()).collect();
        let mut params = ModelParams::new(self.native, &devices, self.options.mmap);
        params.measure_without_vocabulary(self.info.architecture(), self.info.vocabulary_size());
        let fit_with = |layers, trial: Trial| {
            let mut planner = *self;
            planner.context.prompt_batch = trial.batch;
            planner.context.speculation = trial.speculation;
            let mut params = params.clone();
            params.head = self.head.filter(|_| trial.speculation.has_head).cloned();
            let freedom = Freedom {
                layers,
                context_down_to: trial.floor,
                split: trial.split.as_ref(),
            };
            (planner.fit_or_page(gpus, &params, &limits, freedom))
                .map_err(|failure| self.native.refusal(self.path, failure))
        };
        let fit = |layers, floor| fit_with(layers, Trial::like(self.context, floor));
        let layers = self.options.gpu_layers.is_none();
        let size = self.options.context_size;

        let mut floor = size.unwrap_or(USEFUL_CONTEXT);
        let mut outcome = fit(layers, floor)?;
        if outcome.is_err() && size.is_none() {
            floor = SMALLEST_CONTEXT;
            outcome = fit(layers, floor)?;
        }
        let tuner = Tuner {
            info: self.info,
            options: self.options,
            host: self.host,
            wanted: self.context,
            speculation: self.most_speculation(gpus),
            fit: &|trial| Ok(fit_with(layers, trial)?.ok()),
        };
        let is_local = !gpus.is_empty() && gpus.iter().all(|device| device.gpu.is_some());
        let mut shortfall = match outcome {
            Ok(layout) => {
                let mut layout = match is_local && !self.info.is_embedding_model() {
                    true => tuner.tune(layout, floor)?,
                    false => tuner.add_speculation(layout, floor),
                };
                let found = layout.context.speculation;
                (layout.reasons).extend(speculation::explain(found, tuner.speculation));
                return Ok(layout);
            }
            Err(shortfall) => shortfall,
        };
        for floor in [USEFUL_CONTEXT, SMALLEST_CONTEXT] {
            if let Ok(layout) = fit(true, floor)? {
                // A number of layers would bring their experts along.
                let needs_number = !gpus.is_empty() && layout.cpu_expert_layers == 0;
                shortfall.would_fit = Some(Fit {
                    gpu_layers: Some(layout.split.placed())
                        .filter(|&placed| needs_number && placed < layout.layers),
                    context_size: layout.context.cells_each(),
                });
                break;
            }
        }
        Err(Error::OutOfMemory(Box::new(shortfall)))
    }

    fn most_speculation(&self, gpus: &[Accelerator]) -> Speculation {
        if !self.options.speculates() || self.info.is_embedding_model() {
            return Speculation::default();
        }
        let undo = self.native.undo_of(self.info.architecture());
        speculation::most(undo, self.head.is_some(), !gpus.is_empty())
    }

    fn needs_of_other(&self, gpus: &[Accelerator]) -> Vec<u64> {
        let Some(Layout { needs, devices, .. }) = self.beside else {
            return Vec::new();
        };
        let on = |gpu: &Accelerator| {
            let place = devices.iter().position(|its| its.is(gpu));
            place.map_or(0, |place| needs[place])
        };
        gpus.iter().map(on).chain(needs.last().copied()).collect()
    }

    /// A model that is larger than unified memory is left mostly in its file.
    fn fit_or_page(
        &self,
        gpus: &[Accelerator],
        params: &ModelParams,
        limits: &Limits,
        freedom: Freedom<'_>,
    ) -> Result<Result<Layout, Shortfall>, Failure> {
        let fitted = self.fit(gpus, params.clone(), limits, freedom)?;
        let mut mapped = params.clone();
        mapped.prefer_mapping();
        match limits.leaving_ram_to_page() {
            Some(limits) if fitted.is_err() && freedom.layers && mapped.may_map() => {
                Ok(self.fit(gpus, mapped, &limits, freedom)?.or(fitted))
            }
            _ => Ok(fitted),
        }
    }

    fn fit(
        &self,
        gpus: &[Accelerator],
        params: ModelParams,
        limits: &Limits,
        freedom: Freedom<'_>,
    ) -> Result<Result<Layout, Shortfall>, Failure> {
        let (count, floor) = (self.context.sequences, freedom.context_down_to);
        let cell_limit = CellLimit::new(self.native, gpus, self.info, self.options.kv_cache)?;
        let longest = self.context.cells_each();
        if let Some(shortfall) = cell_limit.shortfall(self.context.sized(count, longest.min(floor)))
        {
            return Ok(Err(shortfall));
        }
        let wanted = ContextParams {
            on_gpu: !gpus.is_empty(),
            ..(self.context).sized(
                count,
                longest.min(cell_limit.most_each(self.context.parts())),
            )
        };

        // The GPUs first: what they do not take is what the host must hold.
        let splitter = Splitter::new(self.files, params, self.layers());
        let (split, each) = self.fit_devices(&splitter, gpus, limits, wanted, freedom)?;
        let estimator = splitter.estimator(&split);
        let weights = estimator.weights(wanted)?;
        let lacks_ram =
            |each| Ok::<_, Failure>(limits.lacks_ram(&estimator.total(wanted.sized(count, each))?));
        let mut limits = limits.clone();
        let mut is_paging = false;
        if estimator.params().may_map() && lacks_ram(each)? && lacks_ram(each.min(floor))? {
            let paging = limits.paging(weights[gpus.len()]);
            is_paging = paging.host_bounds() != limits.host_bounds();
            limits = paging;
        }
        let context = wanted.sized(count, fit_host(&estimator, &limits, wanted, (floor, each))?);

        let needs = estimator.total(context)?;
        let on_devices = self.layers() - split.placed()..;
        let expert_blocks = self.info.tensors().expert_blocks.range(on_devices);
        Ok(match limits.shortfall(&needs) {
            Some(shortfall) => Err(shortfall),
            None => Ok(Layout {
                estimator,
                devices: gpus.to_vec(),
                layers: self.layers(),
                cpu_expert_layers: expert_blocks
                    .filter(|&&block| block < split.first_gpu_experts)
                    .count(),
                split,
                context,
                weights,
                needs,
                limits,
                cell_limit,
                is_paging,
                is_fixed: self.options.context_size.is_some(),
                longest: self.longest,
                speed: None,
                expert_cache: None,
                reasons: Vec::new(),
            }),
        })
    }

    /// The split, and the longest context that the devices hold with it.
    fn fit_devices(
        &self,
        splitter: &Splitter<'_>,
        gpus: &[Accelerator],
        limits: &Limits,
        wanted: ContextParams,
        freedom: Freedom<'_>,
    ) -> Result<(Split, usize), Failure> {
        let (aims, most) = (&limits.aims()[..gpus.len()], &limits.most()[..gpus.len()]);
        let (floor, slots) = (freedom.context_down_to, |each| {
            wanted.sized(wanted.sequences, each)
        });
        let layers = if freedom.layers {
            self.layers()
        } else {
            self.wanted_layers()
        };
        let proportions = match &self.options.gpu_split[..] {
            [] => Vec::from_iter(aims.iter().map(|&bytes| bytes as f64)),
            given => given
                .iter()
                .take(gpus.len())
                .map(|&share| share.into())
                .collect(),
        };
        let split =
            (freedom.split.cloned()).unwrap_or_else(|| Split::in_proportion(layers, &proportions));
        let whole = splitter.estimator(&split);
        let mut each = search::longest((floor, wanted.cells_each()), (aims, most), |each| {
            whole.total(slots(each))
        })?;

        // Other machines take only what this one leaves. Whole layers waste some room, so the context
        // shrinks while any is left over.
        while gpus.iter().any(|device| device.gpu.is_none()) {
            let split = splitter.fill(layers, false, aims, slots(each))?;
            if each <= floor || split.placed() == layers {
                return Ok((split, each));
            }
            each = floor.max(each * 3 / 4 / SMALLEST_CONTEXT * SMALLEST_CONTEXT);
        }
        let rooms = if each > floor { most } else { aims };
        if !freedom.layers || freedom.split.is_some() || within(&whole.total(slots(each))?, rooms) {
            return Ok((split, each));
        }
        let moves_experts =
            self.options.gpu_layers.is_none() && !self.info.tensors().expert_blocks.is_empty();
        let split = match self.options.gpu_split.len() {
            0 | 1 => splitter.fill(layers, moves_experts, aims, slots(each))?,
            _ => splitter.scale_down(&proportions, aims, slots(each))?,
        };
        Ok(match split.placed() {
            // A GPU with no layer on it would be a CPU run that gives no reason.
            0 => (Split::in_proportion(1, &proportions), each),
            _ => (split, each),
        })
    }
}

/// The longest context from `floor` to `each` that RAM allows.
fn fit_host(
    estimator: &MemoryEstimator,
    limits: &Limits,
    wanted: ContextParams,
    (floor, each): (usize, usize),
) -> Result<usize, Failure> {
    let count = wanted.sequences;
    let slots = |each| estimator.total(wanted.sized(count, each));
    let (aims, most) = limits.host_bounds();
    let each = search::longest::<Failure>((floor, each), (&aims, &most), |each| {
        Ok(limits.on_host(&slots(each)?))
    })?;

    // Chats take more than slots, since each has its own work space. That may use up the margin.
    let (most, needs) = (limits.most(), slots(each)?);
    if wanted.parts() == 1 || each <= floor || within(&plus(&needs, count - 1, &needs), &most) {
        return Ok(each);
    }
    let weights = estimator.weights(wanted)?;
    let chats = |each| {
        let one = estimator.total(wanted.sized(1, each))?;
        Ok(plus(&weights, count, &less(&one, &weights)))
    };
    search::longest((floor, each), (&most, &most), chats)
}

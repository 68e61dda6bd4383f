//! Fitting the layers and the context to memory, and saying what would fit when they do not.

use std::path::Path;
use std::sync::Arc;

use super::cell_limit::CellLimit;
use super::estimator::{MemoryEstimator, SMALLEST_CONTEXT};
use super::limits::{Limits, less, plus, within};
use super::projector::PlannedProjector;
use super::search;
use crate::ModelOptions;
use crate::device::{Accelerator, Host};
use crate::native::{ContextParams, Failure, ModelParams, Native};
use crate::weights::Files;
use crate::{Error, Fit, ModelInfo, Result, Shortfall};

/// The context shrinks this far before any layer leaves the GPU.
pub(crate) const USEFUL_CONTEXT: usize = 4096;

pub(crate) struct Planner<'a> {
    pub(crate) native: Native,
    pub(crate) host: &'a Host,
    pub(crate) path: &'a Path,
    pub(crate) files: &'a Arc<Files>,
    pub(crate) info: &'a ModelInfo,
    pub(crate) options: &'a ModelOptions,
    pub(crate) layers: usize,
    /// With a sequence, of the size that is wanted, for each context that was declared.
    pub(crate) context: ContextParams,
    pub(crate) projector: Option<&'a PlannedProjector>,
    /// The plan of a model that will share the memory.
    pub(crate) beside: Option<&'a Layout>,
}

/// A placement of the weights, and the contexts that fit beside it.
pub(crate) struct Layout {
    pub(crate) estimator: MemoryEstimator,
    /// In the order of their layers: remote ones first, so that the logits are made here.
    pub(crate) devices: Vec<Accelerator>,
    /// The layers on each. Known only where some are remote.
    pub(crate) shares: Vec<usize>,
    pub(crate) context: ContextParams,
    /// What they take together.
    pub(crate) needs: Vec<u64>,
    pub(crate) limits: Limits,
    pub(super) cell_limit: CellLimit,
    /// The weights on the host do not all stay in RAM.
    pub(crate) is_paging: bool,
}

impl Layout {
    /// Whether nothing of a model of `layers` was left to the CPU.
    pub(crate) fn is_offloaded(&self, layers: usize) -> bool {
        let params = self.estimator.params();
        !self.devices.is_empty()
            && params.gpu_layers.is_none_or(|placed| placed >= layers)
            && !params.has_overrides()
    }
}

/// Which settings fitting may lower.
#[derive(Clone, Copy)]
struct Freedom {
    layers: bool,
    context_down_to: usize,
}

impl Planner<'_> {
    pub(crate) fn plan(&self, gpus: &[Accelerator]) -> Result<Layout> {
        let limits = Limits::new(gpus, self.host, self.options.memory_budget);
        let limits = limits.after_others(self.options.released);
        let of_projector = self.projector.map(|it| it.needs(gpus)).transpose()?;
        let limits = limits.beside_mapped(self.options.beside_mapped.unwrap_or(0));
        let limits = limits.beside(&self.needs_of_other(gpus));
        let limits = limits.beside(&of_projector.unwrap_or_default());
        let fit = |layers, context_down_to| {
            let freedom = Freedom {
                layers,
                context_down_to,
            };
            self.fit(gpus, &limits, freedom)
                .map_err(|failure| self.native.refusal(self.path, failure))
        };
        let layers = self.options.gpu_layers.is_none();
        let size = self.options.context_size;

        let mut outcome = fit(layers, size.unwrap_or(USEFUL_CONTEXT))?;
        if outcome.is_err() && size.is_none() {
            outcome = fit(layers, SMALLEST_CONTEXT)?;
        }
        let mut shortfall = match outcome {
            Ok(layout) => return Ok(layout),
            Err(shortfall) => shortfall,
        };
        for floor in [USEFUL_CONTEXT, SMALLEST_CONTEXT] {
            if let Ok(layout) = fit(true, floor)? {
                shortfall.would_fit = Some(Fit {
                    gpu_layers: (layout.estimator.params().gpu_layers).filter(|_| !gpus.is_empty()),
                    context_size: layout.context.cells_each(),
                });
                break;
            }
        }
        Err(Error::OutOfMemory(Box::new(shortfall)))
    }

    fn needs_of_other(&self, gpus: &[Accelerator]) -> Vec<u64> {
        let Some(Layout { needs, devices, .. }) = self.beside else {
            return Vec::new();
        };
        let on = |gpu: &Accelerator| {
            let place = devices.iter().position(|its| its.gpu == gpu.gpu);
            place.map_or(0, |place| needs[place])
        };
        gpus.iter().map(on).chain(needs.last().copied()).collect()
    }

    fn fit(
        &self,
        gpus: &[Accelerator],
        limits: &Limits,
        freedom: Freedom,
    ) -> Result<Result<Layout, Shortfall>, Failure> {
        let devices: Vec<_> = gpus.iter().map(|gpu| gpu.device.clone()).collect();
        let options = self.options;
        let mut params = ModelParams::new(self.native, &devices, &options.gpu_split, options.mmap);
        params.gpu_layers = options.gpu_layers.filter(|_| !freedom.layers);
        let mut estimator = MemoryEstimator::new(self.files, params);
        let (count, floor) = (self.context.sequences, freedom.context_down_to);
        let cell_limit = CellLimit::new(self.native, gpus, self.info, options.kv_cache)?;
        let longest = self.context.cells_each();
        if let Some(shortfall) = cell_limit.shortfall(self.context.sized(count, longest.min(floor)))
        {
            return Ok(Err(shortfall));
        }
        let wanted = ContextParams {
            on_gpu: !gpus.is_empty(),
            ..self
                .context
                .sized(count, longest.min(cell_limit.most_each(count)))
        };
        let slots = |each| wanted.sized(count, each);

        // The GPUs first: what they do not take is what the host must hold.
        let (host, aims, most) = (gpus.len(), limits.aims(), limits.most());
        let bounds = (&aims[..host], &most[..host]);
        let mut each = search::longest((floor, wanted.cells_each()), bounds, |each| {
            estimator.total(slots(each))
        })?;
        let needs = estimator.total(slots(each))?;
        let rooms = if each > floor { &most } else { &aims };
        let mut shares = Vec::new();
        if gpus.iter().any(|device| device.gpu.is_none()) {
            (estimator, shares, each) =
                self.fill_in_turn(estimator.params(), &aims[..host], wanted, (floor, each))?;
        } else if freedom.layers && !within(&needs, &rooms[..host]) {
            estimator = self.place_layers(estimator.params(), gpus, limits, slots(each), &needs)?;
        }

        let (mut limits, mut is_paging) = (limits.clone(), false);
        if estimator.total(slots(each))?[host] > most[host]
            && estimator.total(slots(each.min(floor)))?[host] > most[host]
            && estimator.params().may_map()
        {
            limits = limits.paging(estimator.weights(wanted)?[host]);
            is_paging = limits.most() != most;
        }
        let on_host = |each| Ok(vec![estimator.total(slots(each))?[host]]);
        let bounds = (&limits.aims()[host..], &limits.most()[host..]);
        each = search::longest::<Failure>((floor, each), bounds, on_host)?;

        // Chats take more than slots, since each has its own work space. That may use up the margin.
        let most = limits.most();
        let needs = estimator.total(slots(each))?;
        if count > 1 && each > floor && !within(&plus(&needs, count - 1, &needs), &most) {
            let weights = estimator.weights(wanted)?;
            let chats = |each| {
                let one = estimator.total(wanted.sized(1, each))?;
                Ok(plus(&weights, count, &less(&one, &weights)))
            };
            each = search::longest::<Failure>((floor, each), (&most, &most), chats)?;
        }

        let needs = estimator.total(slots(each))?;
        Ok(match limits.shortfall(&needs) {
            Some(shortfall) => Err(shortfall),
            None => Ok(Layout {
                estimator,
                devices: gpus.to_vec(),
                shares,
                context: slots(each),
                needs,
                limits,
                cell_limit,
                is_paging,
            }),
        })
    }

    /// Fills each device to its aim, from the last to the first. Whole layers waste some room, so the
    /// context shrinks towards `floor` while any layer is left over.
    fn fill_in_turn(
        &self,
        params: &ModelParams,
        aims: &[u64],
        wanted: ContextParams,
        (floor, mut each): (usize, usize),
    ) -> Result<(MemoryEstimator, Vec<usize>, usize), Failure> {
        let layers = self
            .layers
            .min(self.options.gpu_layers.unwrap_or(usize::MAX));
        let with = |shares: &[usize]| {
            let mut params = params.clone();
            params.assign(shares);
            MemoryEstimator::new(self.files, params)
        };
        loop {
            let mut shares = vec![0; aims.len()];
            for device in (0..aims.len()).rev() {
                let left = layers - shares.iter().sum::<usize>();
                let fits = |one_more: usize| {
                    shares[device] = one_more - 1;
                    Ok(
                        with(&shares).total(wanted.sized(wanted.sequences, each))?[device]
                            <= aims[device],
                    )
                };
                shares[device] = search::largest::<Failure>(left + 1, fits)? - 1;
            }
            if each <= floor || shares.iter().sum::<usize>() == layers {
                return Ok((with(&shares), shares, each));
            }
            each = floor.max(each * 3 / 4 / SMALLEST_CONTEXT * SMALLEST_CONTEXT);
        }
    }

    /// Leaves on the CPU what the GPUs have no room for, of the `needs` of a whole offload.
    fn place_layers(
        &self,
        params: &ModelParams,
        gpus: &[Accelerator],
        limits: &Limits,
        context: ContextParams,
        needs: &[u64],
    ) -> Result<MemoryEstimator, Failure> {
        let aims = &limits.aims()[..gpus.len()];
        let reported: Vec<_> = (gpus.iter().map(|gpu| gpu.device.memory_free)).collect();
        let with_layers = |layers| {
            let mut params = params.clone();
            params.gpu_layers = Some(layers);
            MemoryEstimator::new(self.files, params)
        };
        // llama.cpp's fitting gives up on the user's split, and on a GPU that reports no memory. It
        // would also take gigabytes to measure a context that fits nowhere.
        let is_hopeless = needs.iter().sum::<u64>() / 16 > limits.most().iter().sum();
        if self.options.gpu_split.len() > 1 || reported.contains(&0) || is_hopeless {
            let fits = |layers| Ok(within(&with_layers(layers).total(context)?, aims));
            return search::largest(self.layers, fits).map(with_layers);
        }
        let mut params = params.clone();
        params.fit_layers(self.path, &context, &less(&reported, aims))?;
        // A GPU with no layer on it would be a CPU run that gives no reason.
        params.gpu_layers = params.gpu_layers.map(|layers| layers.max(1));
        Ok(MemoryEstimator::new(self.files, params))
    }
}

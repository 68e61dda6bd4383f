//! A placement of the weights, and the contexts that fit beside it.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::cell_limit::CellLimit;
use super::estimator::{MemoryEstimator, SMALLEST_CONTEXT};
use super::limits::{Limits, less, plus, within};
use super::search;
use super::sizes::Sizes;
use super::speculation;
use super::speed::SpeedModel;
use super::split::Split;
use crate::device::{Accelerator, Allocation, DeviceShare};
use crate::native::{ContextParams, ExpertCache, Speculation};

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) estimator: Arc<MemoryEstimator>,
    /// In the order of their layers: remote ones first, so that the logits are made here.
    pub(crate) devices: Vec<Accelerator>,
    pub(crate) split: Split,
    /// The model's blocks and its output.
    pub(crate) layers: usize,
    /// Those on a device whose experts are not.
    pub(crate) cpu_expert_layers: usize,
    pub(crate) context: ContextParams,
    pub(crate) weights: Vec<u64>,
    /// What the weights and the contexts take together.
    pub(crate) needs: Vec<u64>,
    pub(crate) limits: Limits,
    pub(super) cell_limit: CellLimit,
    /// The weights on the host do not all stay in RAM.
    pub(crate) is_paging: bool,
    /// The user set the context's size, and it is allocated whole.
    pub(crate) is_fixed: bool,
    /// The most tokens in one sequence, however large a pool is.
    pub(crate) longest: usize,
    /// `None` unless only this machine's GPUs are in use.
    pub(crate) speed: Option<SpeedModel>,
    pub(super) expert_cache: Option<CachePlan>,
    pub(super) reasons: Vec<String>,
}

/// The expert cache has the GPU's memory that the context does not need yet.
#[derive(Clone)]
pub(super) struct CachePlan {
    /// With less, there is none.
    pub(super) bytes: RangeInclusive<u64>,
    pub(super) cpu_percent: u8,
}

impl Layout {
    /// Whether at least `layers` are wholly off the CPU.
    pub(crate) fn is_offloaded(&self, layers: usize) -> bool {
        !self.devices.is_empty() && self.split.placed() >= layers && self.cpu_expert_layers == 0
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.speed
            .as_ref()
            .is_some_and(|speed| speed.host.is_pinned)
    }

    /// Whether no more layers are on the CPU than in `other`, and no more is paged.
    pub(super) fn keeps_the_layers_of(&self, other: &Self) -> bool {
        self.split.placed() >= other.split.placed() && self.is_paging <= other.is_paging
    }

    /// How a context of up to `params` grows.
    pub(crate) fn sizes(&self, params: ContextParams) -> Sizes {
        let is_on_cards = self.is_offloaded(self.layers)
            && self.devices.iter().all(|it| it.memory.unified.is_none());
        Sizes::new(params, self.is_fixed, is_on_cards)
    }

    /// The size at which the declared contexts start.
    pub(crate) fn first_context(&self) -> ContextParams {
        let first = self.sizes(self.context).doubled(0);
        self.context.sized(self.context.sequences, first)
    }

    /// `context`, with the expert cache that there is room for beside it.
    pub(crate) fn with_expert_cache(&self, context: ContextParams) -> ContextParams {
        let bare = ContextParams {
            expert_cache: ExpertCache::default(),
            ..context
        };
        let sized = |plan: &CachePlan| {
            let room = self.limits.aims()[0].saturating_sub(self.needs_with(bare)[0]);
            (room >= *plan.bytes.start()).then(|| ExpertCache {
                bytes: room.min(*plan.bytes.end()),
                cpu_percent: plan.cpu_percent,
            })
        };
        ContextParams {
            expert_cache: self
                .expert_cache
                .as_ref()
                .and_then(sized)
                .unwrap_or_default(),
            ..context
        }
    }

    /// The largest pool for `sequences` that fits beside the weights, up to `wanted` cells.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn largest_pool(
        &self,
        like: ContextParams,
        sequences: usize,
        wanted: usize,
    ) -> ContextParams {
        if self.context.is_pooled && self.context.sequences == sequences {
            let pooled = ContextParams {
                is_pooled: true,
                ..like
            };
            return pooled.sized(sequences, self.context.cells);
        }
        // Each sequence has its own copies of a recurrent state, and the plan was for fewer.
        let with = |speculation| {
            self.pool_like(
                ContextParams {
                    speculation,
                    ..like
                },
                sequences,
                wanted,
            )
        };
        let plain = with(Speculation::default());
        let fits = |pool: ContextParams| within(&self.needs_with(pool), &self.limits.most());
        (speculation::choices(like.speculation).map(with))
            .find(|&it| {
                fits(it) && speculation::leaves_enough(it.speculation, it.cells, plain.cells)
            })
            .unwrap_or(plain)
    }

    fn pool_like(&self, like: ContextParams, sequences: usize, wanted: usize) -> ContextParams {
        let pool = |cells| {
            ContextParams {
                is_pooled: true,
                ..like
            }
            .sized(sequences, cells)
        };
        let on_devices = ..self.devices.len();
        let joined = |devices: Vec<u64>, host: Vec<u64>| [&devices[on_devices], &host].concat();
        let (host_aims, host_most) = self.limits.host_bounds();
        let (aims, most) = (
            joined(self.limits.aims(), host_aims),
            joined(self.limits.most(), host_most),
        );
        let needs = |cells| {
            let needs = self.needs_with(pool(cells));
            Ok(joined(needs.clone(), self.limits.on_host(&needs)))
        };
        let wanted = wanted.min(self.cell_limit.most_each(1));
        let Ok(cells) =
            search::longest::<Infallible>((SMALLEST_CONTEXT, wanted), (&aims, &most), needs);
        pool(cells)
    }

    /// With the weights. Measuring reads the file. If that has gone, this is in proportion to the plan.
    pub(crate) fn needs_with(&self, context: ContextParams) -> Vec<u64> {
        self.estimator.total(context).unwrap_or_else(|_| {
            let planned = less(&self.needs, &self.weights).into_iter();
            let each = Vec::from_iter(planned.map(|bytes| bytes / self.context.cells as u64));
            let mut needs = plus(&self.weights, context.cells, &each);
            needs[0] += context.expert_cache.bytes;
            needs
        })
    }

    pub(crate) fn allocation(&self, context: ContextParams) -> Allocation {
        let others = (self.devices.iter().zip(&self.split.shares))
            .map(|(it, &layers)| (&*it.name, it.backend, layers));
        let cpu = ("CPU", "cpu", self.layers - self.split.placed());
        let bytes = self
            .weights
            .iter()
            .zip(self.needs_with(self.with_expert_cache(context)));
        let share =
            |((name, backend, layers), (&weight_bytes, bytes)): ((&str, &str, _), _)| DeviceShare {
                name: name.into(),
                backend: backend.into(),
                layers,
                weight_bytes,
                bytes,
            };
        Allocation {
            devices: others.chain([cpu]).zip(bytes).map(share).collect(),
            cpu_expert_layers: self.cpu_expert_layers,
            context_size: context.cells_each().min(self.longest),
            batch_size: context.batch(),
            expert_cache_bytes: self
                .with_expert_cache(self.first_context())
                .expert_cache
                .bytes,
            is_pinned: self.is_pinned(),
        }
    }
}

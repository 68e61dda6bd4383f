//! A placement of the weights, and the contexts that fit beside it.

use std::sync::Arc;

use super::cell_limit::CellLimit;
use super::estimator::MemoryEstimator;
use super::limits::Limits;
use super::sizes::FIRST_CELLS;
use super::split::Split;
use crate::device::{Accelerator, Allocation, DeviceShare};
use crate::native::ContextParams;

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
}

impl Layout {
    /// Whether at least `layers` are wholly off the CPU.
    pub(crate) fn is_offloaded(&self, layers: usize) -> bool {
        !self.devices.is_empty() && self.split.placed() >= layers && self.cpu_expert_layers == 0
    }

    /// The size at which the declared contexts start.
    pub(crate) fn first_context(&self, is_fixed: bool) -> ContextParams {
        let (count, each) = (self.context.sequences, self.context.cells_each());
        self.context.sized(
            count,
            if is_fixed {
                each
            } else {
                each.min(FIRST_CELLS)
            },
        )
    }

    /// With the weights. Measuring reads the file, and if that has gone the plan's own figure stands in.
    pub(crate) fn needs_with(&self, context: ContextParams) -> Vec<u64> {
        (self.estimator.total(context)).unwrap_or_else(|_| self.needs.clone())
    }

    pub(crate) fn allocation(&self, context: ContextParams) -> Allocation {
        let others = (self.devices.iter().zip(&self.split.shares))
            .map(|(it, &layers)| (&*it.name, it.backend, layers));
        let cpu = ("CPU", "cpu", self.layers - self.split.placed());
        let bytes = self.weights.iter().zip(self.needs_with(context));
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
            context_size: context.cells_each(),
        }
    }
}

//! Which GPUs a worker uses, and why it uses no better ones.

use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Gpu, Placement};

#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceReport {
    pub gpus: Vec<GpuReport>,
    pub cpu_reason: Option<Diagnostic>,
    pub fallbacks: Vec<Diagnostic>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GpuReport {
    index: usize,
    name: String,
    backend: String,
    memory_total: Option<u64>,
}

impl From<&Placement> for DeviceReport {
    fn from(placement: &Placement) -> Self {
        let describe = |gpu: &Gpu| GpuReport {
            index: gpu.index(),
            name: gpu.name().into(),
            backend: gpu.backend().into(),
            memory_total: gpu.memory_total(),
        };
        Self {
            gpus: placement.gpus().iter().map(describe).collect(),
            cpu_reason: placement.cpu_reason().map(Into::into),
            fallbacks: placement.fallbacks().map(Into::into).collect(),
        }
    }
}

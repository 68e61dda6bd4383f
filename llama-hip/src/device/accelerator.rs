//! What a memory plan knows of a device that may take layers, here or on another machine.

use super::gpu::Gpu;
use super::memory::GpuMemory;
use super::rates::Rates;
use crate::native::BackendDevice;

#[derive(Clone)]
pub(crate) struct Accelerator {
    pub(crate) name: String,
    /// The name of its module.
    pub(crate) backend: &'static str,
    pub(crate) device: BackendDevice,
    pub(crate) memory: GpuMemory,
    pub(crate) rates: Rates,
    /// Its index among this machine's GPUs. `None` if it is remote.
    pub(crate) gpu: Option<usize>,
}

impl Accelerator {
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.gpu == other.gpu && (self.gpu.is_some() || self.name == other.name)
    }
}

impl From<&Gpu> for Accelerator {
    fn from(gpu: &Gpu) -> Self {
        Self {
            name: gpu.name().to_owned(),
            backend: gpu.route().module,
            device: gpu.backend_device().clone(),
            memory: gpu.route().memory,
            rates: gpu.route().rates.clone(),
            gpu: Some(gpu.index()),
        }
    }
}

//! What a memory plan knows of a device that may take layers, here or on another machine.

use super::gpu::Gpu;
use crate::native::BackendDevice;

#[derive(Clone)]
pub(crate) struct Accelerator {
    pub(crate) name: String,
    pub(crate) device: BackendDevice,
    /// `None` if its driver does not say.
    pub(crate) free: Option<u64>,
    /// What an integrated GPU has to itself, beside the system's RAM.
    pub(crate) carve_out: Option<u64>,
    /// Its index among this machine's GPUs. `None` if it is remote.
    pub(crate) gpu: Option<usize>,
}

impl From<&Gpu> for Accelerator {
    fn from(gpu: &Gpu) -> Self {
        Self {
            name: gpu.name().to_owned(),
            device: gpu.backend_device().clone(),
            free: gpu.memory_free(),
            carve_out: gpu.route().carve_out,
            gpu: Some(gpu.index()),
        }
    }
}

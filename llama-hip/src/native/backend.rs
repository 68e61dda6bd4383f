//! ggml's back ends and their devices.

use std::sync::OnceLock;

use ggml_hip_sys::{Module, raw};

use super::{Failure, Native, c_string, locks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceKind {
    Cpu,
    DiscreteGpu,
    IntegratedGpu,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Handle(pub(super) raw::ggml_backend_dev_t);

// SAFETY: a device is a process-wide object that is never freed, made to be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

#[derive(Clone, Debug)]
pub(crate) struct BackendDevice {
    pub(super) handle: Handle,
    pub(crate) kind: DeviceKind,
    pub(crate) backend: String,
    pub(crate) index_in_backend: usize,
    pub(crate) description: String,
    pub(crate) pci_address: String,
    pub(crate) memory_free: u64,
    pub(crate) memory_total: u64,
}

impl Native {
    /// Loads the GPU modules, the first time.
    pub(crate) fn gpu_modules(self) -> Result<&'static [Module], Failure> {
        static MODULES: OnceLock<&'static [Module]> = OnceLock::new();
        if let Some(modules) = MODULES.get() {
            return Ok(modules);
        }
        // SAFETY: the lock keeps every other native call out.
        let load = || *MODULES.get_or_init(|| unsafe { self.runtime().load_gpu_modules() });
        locks::changing_registry(load)
            .ok_or_else(|| Failure::new("GPUs cannot first be listed from inside a callback"))
    }

    /// The devices of the loaded back ends, the CPU first. Each is asked for its memory only when reached.
    pub(crate) fn devices(self) -> impl Iterator<Item = Result<BackendDevice, Failure>> {
        // SAFETY: takes no arguments.
        let count = self.call(|shim| unsafe { shim.lh_device_count() });
        (0..count).map(move |index| self.device(index))
    }

    fn device(self, index: usize) -> Result<BackendDevice, Failure> {
        let mut device = raw::lh_device::default();
        // SAFETY: the shim checks the index, and `device` is writable.
        self.check(|shim| unsafe { shim.lh_device_get(index, &mut device) })?;
        // SAFETY: ggml's names are null or terminated, and live as long as the process.
        let [backend, description, pci_address] =
            [device.backend, device.description, device.pci_address]
                .map(|text| unsafe { c_string(text) });
        Ok(BackendDevice {
            handle: Handle(device.handle),
            kind: match device.kind {
                raw::GGML_BACKEND_DEVICE_TYPE_CPU => DeviceKind::Cpu,
                raw::GGML_BACKEND_DEVICE_TYPE_GPU => DeviceKind::DiscreteGpu,
                raw::GGML_BACKEND_DEVICE_TYPE_IGPU => DeviceKind::IntegratedGpu,
                _ => DeviceKind::Other,
            },
            backend,
            index_in_backend: device.index_in_backend,
            description,
            pci_address,
            memory_free: device.memory_free as u64,
            memory_total: device.memory_total as u64,
        })
    }

    pub(crate) fn self_test(self, device: &BackendDevice) -> Result<(), Failure> {
        // SAFETY: devices are never freed.
        self.check(|shim| unsafe { shim.lh_device_self_test(device.handle.0) })
    }

    /// The physical cores, or as many of them as this process may use.
    pub(crate) fn physical_cores(self) -> usize {
        // SAFETY: takes no arguments.
        let physical = self.call(|shim| unsafe { shim.lh_physical_cores() });
        let allowed = std::thread::available_parallelism().map_or(1, usize::from);
        usize::try_from(physical).unwrap_or(1).clamp(1, allowed)
    }
}

#[test]
fn the_self_test_passes_on_the_cpu() {
    let native = Native::get().unwrap();
    native
        .self_test(&native.devices().next().unwrap().unwrap())
        .unwrap();
}

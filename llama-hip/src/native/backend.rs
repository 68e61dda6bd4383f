//! ggml's back ends and their devices.

use std::sync::OnceLock;

use ggml_hip_sys::{Module, ModulePlan, raw};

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
    /// Its place in ggml's registry.
    pub(crate) index: usize,
    pub(crate) kind: DeviceKind,
    pub(crate) backend: String,
    pub(crate) index_in_backend: usize,
    pub(crate) description: String,
    pub(crate) pci_address: String,
    pub(crate) memory_free: u64,
    pub(crate) memory_total: u64,
}

static MODULES: OnceLock<&'static [Module]> = OnceLock::new();

impl Native {
    pub(crate) fn loaded_gpu_modules(self) -> Option<&'static [Module]> {
        MODULES.get().copied()
    }

    /// Loads the GPU modules, the first time, but for those that `refusal` speaks against. `around` is
    /// given the loading to run. Neither may panic.
    pub(crate) fn load_gpu_modules(
        self,
        refusal: impl Fn(&ModulePlan) -> Option<ggml_hip_layout::Diagnostic>,
        around: impl FnOnce(&dyn Fn() -> &'static [Module]) -> &'static [Module],
    ) -> Result<&'static [Module], Failure> {
        if locks::is_changing_registry() {
            return Err(Failure::new(
                "the GPUs cannot be listed while they are being loaded",
            ));
        }
        let load = || {
            // SAFETY: the lock keeps every other native call out.
            locks::changing_registry(|| unsafe { self.runtime().load_gpu_modules_unless(&refusal) })
        };
        // If another thread is loading them, it waits for whatever this one holds.
        Ok(locks::calling_back(|| {
            *MODULES.get_or_init(|| around(&load))
        }))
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
            index,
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

    /// Gives the devices of a module that is in no folder of libraries, so that nothing else will use them.
    #[cfg(all(test, target_os = "linux"))]
    pub(crate) fn load_stand_in(self, module: &std::path::Path) -> Vec<BackendDevice> {
        let path = super::c_path(module).unwrap();
        locks::changing_registry(|| {
            let before = self.devices().count();
            // SAFETY: the path outlives the call, and the lock keeps every other native call out.
            (self.check(|shim| unsafe { shim.lh_backend_load(path.as_ptr()) })).unwrap();
            self.devices().skip(before).flatten().collect()
        })
    }

    pub(crate) fn self_test(self, device: &BackendDevice) -> Result<(), Failure> {
        // SAFETY: devices are never freed.
        self.check(|shim| unsafe { shim.lh_device_smoke_test(device.handle.0) })
    }

    /// From now on, what another GPU hands to this one goes through the host.
    pub(crate) fn copy_through_host(self, device: &BackendDevice) -> Result<(), Failure> {
        locks::changing_registry(|| {
            // SAFETY: devices are never freed, and the lock keeps every other native call out.
            self.check(|shim| unsafe { shim.lh_device_copy_through_host(device.handle.0) })
        })
    }

    /// In bytes. `None` if only its memory limits a tensor.
    pub(crate) fn largest_tensor(self, device: &BackendDevice) -> Result<Option<u64>, Failure> {
        let mut bytes = 0;
        // SAFETY: devices are never freed, and `bytes` outlives the call.
        self.check(|shim| unsafe { shim.lh_device_largest_tensor(device.handle.0, &mut bytes) })?;
        Ok(Some(bytes).filter(|&bytes| bytes > 0))
    }

    /// Whether the CPU copies weights of ggml's type `tensor_type` into a faster layout.
    pub(crate) fn cpu_repacks(self, tensor_type: u32) -> bool {
        // SAFETY: the shim checks the number.
        self.call(|shim| unsafe { shim.lh_cpu_repacks(tensor_type as raw::ggml_type) })
    }

    /// The physical cores, or as many of them as this process may use.
    pub(crate) fn physical_cores(self) -> usize {
        // SAFETY: takes no arguments.
        let physical = self.call(|shim| unsafe { shim.lh_physical_cores() });
        let allowed = std::thread::available_parallelism().map_or(1, usize::from);
        usize::try_from(physical).unwrap_or(1).clamp(1, allowed)
    }

    /// The memory that the process's job object allows, as in a Windows container.
    #[cfg(windows)]
    pub(crate) fn job_memory_limit(self) -> Option<u64> {
        use std::ffi::c_void;
        use std::ptr::null_mut;

        /// `JOBOBJECT_EXTENDED_LIMIT_INFORMATION`.
        #[repr(C)]
        #[derive(Default)]
        struct Limits {
            _times: [i64; 2],
            flags: u32,
            _working_set: [usize; 2],
            _processes: u32,
            _affinity: usize,
            _classes: [u32; 2],
            _io: [u64; 6],
            process: usize,
            job: usize,
            _peaks: [usize; 2],
        }
        const EXTENDED_LIMITS: i32 = 9;
        const LIMITS_PROCESS: u32 = 0x100;
        const LIMITS_JOB: u32 = 0x200;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn QueryInformationJobObject(
                job: *mut c_void,
                class: i32,
                found: *mut Limits,
                size: u32,
                written: *mut u32,
            ) -> i32;
        }

        let (mut found, size) = (Limits::default(), size_of::<Limits>() as u32);
        // SAFETY: null is the process's own job, and `found` has `size` writable bytes. Outside a job
        // the call fails, and no flag is set.
        unsafe {
            QueryInformationJobObject(null_mut(), EXTENDED_LIMITS, &mut found, size, null_mut())
        };
        [(LIMITS_PROCESS, found.process), (LIMITS_JOB, found.job)]
            .into_iter()
            .filter(|(flag, _)| found.flags & flag != 0)
            .map(|(_, bytes)| bytes as u64)
            .min()
    }
}

#[test]
fn the_self_test_passes_on_the_cpu() {
    let native = Native::get().unwrap();
    native
        .self_test(&native.devices().next().unwrap().unwrap())
        .unwrap();
}

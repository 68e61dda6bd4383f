//! The GPUs that ggml's back ends found.

use rocm_locate::Host;

use super::reason::HIP_BACKEND;
use super::rules::{self, Kernels, Standing};
use crate::native::{BackendDevice, DeviceKind, Native};
use crate::{CpuReason, Error, Result};

/// A GPU, as it was when [`gpus`] listed it.
#[derive(Clone, Debug)]
pub struct Gpu {
    index: usize,
    device: BackendDevice,
    target: Option<String>,
    integrated: bool,
    memory_free: Option<u64>,
    carve_out: Option<u64>,
    problem: Option<CpuReason>,
}

/// Lists the GPUs, usable or not. The first call loads the GPU libraries.
///
/// Where the list is empty, [`no_gpu_reason`](crate::no_gpu_reason) says why.
///
/// ```
/// for gpu in llama_hip::gpus()? {
///     match gpu.problem() {
///         None => println!("{}: {}", gpu.index(), gpu.name()),
///         Some(problem) => println!("{problem}"),
///     }
/// }
/// # Ok::<(), llama_hip::Error>(())
/// ```
pub fn gpus() -> Result<Vec<Gpu>> {
    let native = Native::get()?;
    native.gpu_modules().map_err(Error::inference)?;
    let mut devices = native
        .devices()
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::inference)?;
    let free_ram = devices
        .iter()
        .find(|device| device.kind == DeviceKind::Cpu)
        .map(|cpu| cpu.memory_free);
    devices.retain(|device| {
        matches!(
            device.kind,
            DeviceKind::DiscreteGpu | DeviceKind::IntegratedGpu
        )
    });
    let system = devices
        .iter()
        .any(|device| device.backend == HIP_BACKEND)
        .then(|| Host::current().gpus());

    let describe = |(index, device): (usize, BackendDevice)| {
        let known = system
            .as_ref()
            .zip(device.pci_address.parse().ok())
            .and_then(|(system, address)| system.at(address));
        let integrated = device.kind == DeviceKind::IntegratedGpu
            || known.is_some_and(|gpu| gpu.is_integrated());
        let (mut target, mut problem) = (None, None);
        if device.backend == HIP_BACKEND {
            let runtime = native.runtime();
            target = runtime
                .hip_device_target(device.index_in_backend)
                .or_else(|| known?.effective_gfx().cloned());
            let kernels = Kernels {
                built: runtime.manifest().hip_targets(),
                blas: runtime.blas_kernel_targets(),
            };
            problem = kernels.problem(&device.description, target.as_ref());
        }
        let mut pools = known.map(|gpu| gpu.memory()).unwrap_or_default();
        // Windows has no file to read this from, and there ggml's figure is the real one.
        pools.system_available = pools.system_available.or(free_ram);
        let reported = (device.memory_total > 0).then_some(device.memory_free);
        Gpu {
            index,
            target: target.map(|target| target.to_string()),
            integrated,
            memory_free: rules::free_memory(reported, integrated, pools),
            carve_out: pools.dedicated.filter(|_| integrated),
            problem,
            device,
        }
    };
    Ok(devices.into_iter().enumerate().map(describe).collect())
}

impl Gpu {
    /// Its place in [`gpus`], for [`ModelOptions::gpus`](crate::ModelOptions::gpus).
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        &self.device.description
    }

    /// The ggml back end that drives it, such as `ROCm`.
    pub fn backend(&self) -> &str {
        &self.device.backend
    }

    /// The target that an AMD GPU's code must be built for, such as `gfx1103`.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// Whether it shares the system's memory.
    pub fn is_integrated(&self) -> bool {
        self.integrated
    }

    /// Its memory in bytes, if its driver says.
    pub fn memory_total(&self) -> Option<u64> {
        Some(self.device.memory_total).filter(|&bytes| bytes > 0)
    }

    /// The bytes that a model could take. This may be less than the driver claims, which counts
    /// neither the desktop's graphics nor what other programs hold of shared memory.
    pub fn memory_free(&self) -> Option<u64> {
        self.memory_free
    }

    /// Why it cannot be used: this build, or its BLAS, has no kernels for it.
    pub fn problem(&self) -> Option<&CpuReason> {
        self.problem.as_ref()
    }

    /// Multiplies small matrices on it, and checks the results.
    ///
    /// A broken driver can end or hang the process, so a diagnostic should call this in a child.
    pub fn self_test(&self) -> Result<()> {
        match self.problem() {
            Some(problem) => Err(Error::NoGpu(problem.clone())),
            None => Native::get()?
                .self_test(&self.device)
                .map_err(Error::inference),
        }
    }

    /// What an integrated GPU has to itself, beside the system's RAM.
    pub(crate) fn carve_out(&self) -> Option<u64> {
        self.carve_out
    }

    pub(crate) fn backend_device(&self) -> &BackendDevice {
        &self.device
    }

    pub(super) fn standing(&self) -> Standing<'_> {
        Standing {
            problem: self.problem(),
            integrated: self.integrated,
            memory: self.device.memory_total,
        }
    }
}

//! Each GPU as each back end sees it.

use ggml_hip_layout::part::{HIP, VULKAN};
use ggml_hip_sys::Module;
use rocm_locate::Gfx;

use super::memory::{Allocator, GpuMemory};
use super::rates::Rates;
use super::rules::{self, BackendView, Kernels};
use super::self_test::{SelfTester, Subject};
use super::system::System;
use super::{modules, reason};
use crate::native::{BackendDevice, DeviceKind, Native};
use crate::{CpuReason, Error, Result};

/// One card through one back end.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(super) module: &'static str,
    pub(super) device: BackendDevice,
    pub(super) target: Option<String>,
    pub(super) integrated: bool,
    pub(super) memory: GpuMemory,
    pub(crate) rates: Rates,
    /// Why it cannot be used.
    pub(super) problem: Option<CpuReason>,
    /// Why it cannot be used with flash attention.
    pub(super) flash_attention_fault: Option<CpuReason>,
}

impl Route {
    /// `cpu` stands in for a system that has no file with its RAM's figures.
    pub(crate) fn new(
        module: &'static str,
        device: BackendDevice,
        system: &System,
        cpu: &BackendDevice,
    ) -> Self {
        let known = system.find(&device);
        let integrated =
            device.kind == DeviceKind::IntegratedGpu || known.is_some_and(|gpu| gpu.is_integrated);
        let allocator = match integrated {
            false => Allocator::Discrete,
            true if system.is_windows => Allocator::Shared,
            true if module == HIP => Allocator::LargerPool,
            true => Allocator::Gtt,
        };
        let mut pools = known.map(|gpu| gpu.memory).unwrap_or_default();
        pools.system = pools.system.or(Some(cpu.memory_total));
        pools.system_available = pools.system_available.or(Some(cpu.memory_free));
        if system.is_windows {
            // Its page file grows as it is needed.
            pools.swap_available = Some(u64::MAX);
        }
        let reported = (device.memory_total > 0).then_some(device.memory_free);
        let mut memory = GpuMemory::new(reported, allocator, pools);
        if module == HIP && !system.is_windows {
            // It pins the program's own pages, which count against no GTT.
            memory.pinnable = None;
        }
        Self {
            module,
            target: known.and_then(|gpu| gpu.gfx.as_ref()).map(Gfx::to_string),
            integrated,
            memory,
            rates: Rates::default(),
            problem: None,
            flash_attention_fault: None,
            device,
        }
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        Subject {
            module: self.module,
            device: Some(&self.device),
            surroundings: "",
        }
    }

    fn check_hip_kernels(&mut self, native: Native, system: &System) {
        let runtime = native.runtime();
        let target = (runtime.hip_device_target(self.device.index_in_backend))
            .or_else(|| system.find(&self.device)?.effective_gfx.clone());
        let kernels = Kernels {
            built: runtime.manifest().hip_targets(),
            blas: runtime.blas_kernel_targets(),
        };
        let problem = (kernels.problem(&self.device.description, target.as_ref())).or_else(|| {
            Some(rules::unreadable_kernels(
                &runtime.unreadable_blas_kernels()?,
            ))
        });
        self.problem = problem.map(|why| reason::offering_vulkan(native, why.cause(), why.fix()));
        self.target = target.as_ref().map(Gfx::to_string);
    }
}

/// The routes to each card of this machine, the best first.
pub(super) fn find_all(native: Native, tester: &SelfTester<'_>) -> Result<Vec<Vec<Route>>> {
    let system = match native.runtime().gpu_plans() {
        [] => System::default(),
        _ => System::current(),
    };
    let modules = modules::load(native, tester, &system)?;
    let devices: Result<Vec<_>, _> = native.devices().collect();
    let devices = devices.map_err(Error::inference)?;
    let route = |device: &BackendDevice| {
        let is_gpu = matches!(
            device.kind,
            DeviceKind::DiscreteGpu | DeviceKind::IntegratedGpu
        );
        let holds = |module: &&Module| is_gpu && module.devices().contains(&device.index);
        let module = modules.iter().find(holds)?.name();
        let cpu = devices.iter().find(|it| it.kind == DeviceKind::Cpu)?;
        let mut route = Route::new(module, device.clone(), &system, cpu);
        if module == HIP {
            route.check_hip_kernels(native, &system);
        }
        Some(route)
    };
    Ok(by_card(devices.iter().filter_map(route).collect()))
}

pub(crate) fn by_card(mut routes: Vec<Route>) -> Vec<Vec<Route>> {
    routes.sort_by_key(|route| route.module == VULKAN);
    rules::group(routes, |route| BackendView {
        module: route.module,
        address: route.device.pci_address.parse().ok(),
        name: &route.device.description,
    })
}

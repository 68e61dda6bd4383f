//! Each GPU as each back end sees it.

use std::cell::LazyCell;

use ggml_hip_layout::part::{HIP, VULKAN};
use ggml_hip_sys::{Module, ModulePlan};
use rocm_locate::Host;

use super::reason;
use super::rules::{self, BackendView, Kernels};
use super::self_test::{SelfTester, Subject, Verdict};
use crate::native::{BackendDevice, DeviceKind, Native};
use crate::{CpuReason, Error, Result};

/// One card through one back end.
#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) module: &'static ModulePlan,
    pub(super) device: BackendDevice,
    pub(super) target: Option<String>,
    pub(super) integrated: bool,
    pub(super) memory_free: Option<u64>,
    pub(super) carve_out: Option<u64>,
    /// Why it cannot be used.
    pub(super) problem: Option<CpuReason>,
    /// Why it cannot be used with flash attention.
    pub(super) flash_attention_fault: Option<CpuReason>,
}

impl Route {
    pub(super) fn subject(&self) -> Subject<'_> {
        Subject {
            module: self.module,
            device: Some(&self.device),
        }
    }

    pub(super) fn accept(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Failed(why) => self.problem = Some(why),
            Verdict::NoFlashAttention(why) => self.flash_attention_fault = Some(why),
            Verdict::Passed | Verdict::Unknown(_) => {}
        }
    }
}

/// The routes to each card, the best first, with the verdicts that are already known.
pub(super) fn by_card(native: Native, tester: &SelfTester<'_>) -> Result<Vec<Vec<Route>>> {
    let mut routes = list(native, load_modules(native, tester)?)?;
    routes.sort_by_key(|route| route.module.name == VULKAN);
    for route in routes.iter_mut().filter(|route| route.problem.is_none()) {
        if let Some(verdict) = tester.known(route.subject()) {
            route.accept(verdict);
        }
    }
    Ok(rules::group(routes, |route| BackendView {
        module: &route.module.name,
        address: route.device.pci_address.parse().ok(),
        name: &route.device.description,
    }))
}

/// A module enters this process only after it has listed its devices in another.
fn load_modules(native: Native, tester: &SelfTester<'_>) -> Result<&'static [Module]> {
    if let Some(modules) = native.loaded_gpu_modules() {
        return Ok(modules);
    }
    let mut refused = Vec::new();
    let plans = native.runtime().gpu_plans().iter();
    for module in plans.filter(|plan| plan.libraries().is_some()) {
        let subject = Subject {
            module,
            device: None,
        };
        if let Verdict::Failed(why) = tester.verdict(subject)? {
            refused.push((&module.name, why));
        }
    }
    let refusal = |module: &ModulePlan| {
        let (_, why) = refused.iter().find(|(name, _)| **name == module.name)?;
        Some(ggml_hip_layout::Diagnostic::new(why.cause(), why.fix()))
    };
    native.load_gpu_modules(refusal).map_err(Error::inference)
}

fn list(native: Native, modules: &[Module]) -> Result<Vec<Route>> {
    let runtime = native.runtime();
    let devices = native
        .devices()
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::inference)?;
    let free_ram = devices
        .iter()
        .find(|device| device.kind == DeviceKind::Cpu)
        .map(|cpu| cpu.memory_free);
    let system = LazyCell::new(|| Host::current().gpus());

    let describe = |device: BackendDevice| {
        let place = modules
            .iter()
            .position(|module| module.devices().contains(&device.index))?;
        let module = runtime.gpu_plans().get(place)?;
        let known = (device.pci_address.parse().ok())
            .filter(|_| [HIP, VULKAN].contains(&&*module.name))
            .and_then(|address| system.at(address));
        let integrated = device.kind == DeviceKind::IntegratedGpu
            || known.is_some_and(|gpu| gpu.is_integrated());
        let (mut target, mut problem) = (known.and_then(|gpu| gpu.gfx().cloned()), None);
        if module.name == HIP {
            target = runtime
                .hip_device_target(device.index_in_backend)
                .or_else(|| known?.effective_gfx().cloned());
            let kernels = Kernels {
                built: runtime.manifest().hip_targets(),
                blas: runtime.blas_kernel_targets(),
            };
            problem = (kernels.problem(&device.description, target.as_ref())).or_else(|| {
                Some(rules::unreadable_kernels(
                    &runtime.unreadable_blas_kernels()?,
                ))
            });
        }
        let mut pools = known.map(|gpu| gpu.memory()).unwrap_or_default();
        // Windows has no file to read this from, and there ggml's figure is the real one.
        pools.system_available = pools.system_available.or(free_ram);
        let reported = (device.memory_total > 0).then_some(device.memory_free);
        Some(Route {
            module,
            target: target.map(|target| target.to_string()),
            integrated,
            memory_free: rules::free_memory(reported, integrated, pools),
            carve_out: pools.dedicated.filter(|_| integrated),
            problem: problem.map(|why| reason::offering_vulkan(native, why.cause(), why.fix())),
            flash_attention_fault: None,
            device,
        })
    };
    let is_gpu = |device: &BackendDevice| {
        matches!(
            device.kind,
            DeviceKind::DiscreteGpu | DeviceKind::IntegratedGpu
        )
    };
    Ok(devices
        .into_iter()
        .filter(is_gpu)
        .filter_map(describe)
        .collect())
}

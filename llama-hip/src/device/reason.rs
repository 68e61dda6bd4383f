//! Why a model runs on the CPU.

use std::fmt;

use rocm_locate::Host;

use crate::Shortfall;
use crate::native::Native;

/// ggml's name for the back end in the HIP module.
pub(super) const HIP_BACKEND: &str = "ROCm";

/// Why no GPU is used. It prints as its cause and then, on a line that starts with `fix:`, what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuReason {
    cause: String,
    fix: String,
}

impl CpuReason {
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub(super) fn requested() -> Self {
        Self::new(
            "the CPU was asked for",
            "leave the device and the GPU layers at their defaults",
        )
    }

    pub(crate) fn out_of_memory(shortfall: &Shortfall) -> Self {
        Self::new(
            format!(
                "not one layer fits on {}: {}",
                shortfall.device, shortfall.cause
            ),
            "free the GPU's memory, or raise the budget",
        )
    }

    /// What stands in the way.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What would let a GPU be used.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

impl fmt::Display for CpuReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\nfix: {}", self.cause, self.fix)
    }
}

/// Why the back ends list no GPU at all.
pub(super) fn no_gpu(native: Native) -> CpuReason {
    let (runtime, modules) = (native.runtime(), native.gpu_modules().unwrap_or_default());
    if let Some(error) = modules.iter().find_map(|module| module.error()) {
        return CpuReason::new(error.cause(), error.fix());
    }
    if let Some(cause) = runtime.manifest().no_hip_reason() {
        return CpuReason::new(
            format!("this program was built without HIP: {cause}"),
            runtime
                .manifest()
                .no_hip_fix()
                .unwrap_or("install ROCm, and build again"),
        );
    }
    let system = Host::current().gpus();
    let (cause, fix) = match system.problems().first() {
        Some(problem) => (problem.message(), problem.fix()),
        None => (
            "the HIP runtime does not list the system's GPU",
            "update the driver and ROCm; `llama-hip doctor` shows what is loaded",
        ),
    };
    CpuReason::new(
        format!("the HIP module is loaded, but found no GPU: {cause}"),
        runtime
            .other_hip_runtime_advice()
            .map_or(fix.to_owned(), |advice| format!("{fix}; {advice}")),
    )
}

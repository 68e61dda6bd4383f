//! Why there is no GPU to list.

use rocm_locate::Host;

use crate::CpuReason;
use crate::native::Native;

/// ggml's name for the back end in the HIP module.
pub(super) const HIP_BACKEND: &str = "ROCm";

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

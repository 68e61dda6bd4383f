//! Why a back end gives no GPU, in words.

use ggml_hip_layout::part::{HIP, VULKAN};
use rocm_locate::Host;

use super::backend::{Backend, title};
use super::driver_settings::Cure;
use crate::CpuReason;
use crate::native::Native;

pub(super) fn is_built(native: Native, module: &str) -> bool {
    (native.runtime().gpu_plans().iter()).any(|plan| plan.name == module)
}

/// In a build without Vulkan, that is a fix for any fault of another back end.
pub(super) fn offering_vulkan(native: Native, cause: &str, fix: &str) -> CpuReason {
    if is_built(native, VULKAN) || fix.contains("GGML_VULKAN=on") {
        return CpuReason::new(cause, fix);
    }
    let fix = format!("{fix}; or build with GGML_VULKAN=on, which needs only the driver");
    CpuReason::new(cause, fix)
}

/// Why the back ends that may be used list no GPU at all.
pub(super) fn no_gpu(native: Native, backend: Backend) -> CpuReason {
    let explain = |module: &str| match not_loaded(native, module) {
        Some(why) => Some(why),
        None if module == HIP => Some(hip_finds_none(native)),
        None => (module == VULKAN).then(vulkan_finds_none),
    };
    let built = native.runtime().gpu_plans().iter().map(|plan| &*plan.name);
    let reasons = built
        .filter(|module| backend.admits(module))
        .filter_map(explain);
    joined(reasons.collect()).unwrap_or_else(|| not_built(native, backend.module().unwrap_or(HIP)))
}

/// `None` if the module is in the process.
pub(super) fn not_loaded(native: Native, module: &str) -> Option<CpuReason> {
    let modules = native.loaded_gpu_modules().unwrap_or_default();
    match modules.iter().find(|loaded| loaded.name() == module) {
        Some(loaded) => {
            (loaded.error()).map(|error| offering_vulkan(native, error.cause(), error.fix()))
        }
        None => Some(not_built(native, module)),
    }
}

pub(super) fn unseen(module: &str, card: &str) -> CpuReason {
    CpuReason::new(
        format!("{} does not list {card}", title(module)),
        "`llama-hip doctor` shows which back ends see each GPU, and what ROCm lacks for it",
    )
}

pub(super) fn needs_flash_attention(fault: &CpuReason) -> CpuReason {
    CpuReason::new(
        format!(
            "flash attention or a quantised cache was asked for, but {}",
            fault.cause()
        ),
        format!(
            "leave flash attention and the cache at their defaults; or {}",
            fault.fix()
        ),
    )
}

pub(super) fn faster(module: &str, than: &str, factor: f64) -> CpuReason {
    CpuReason::new(
        format!(
            "by this card's rates, {} runs this model {factor:.2} times as fast as {}",
            title(module),
            title(than)
        ),
        "`llama-hip bench` times the model on each",
    )
}

pub(super) fn cured(Cure { variable, fault }: &Cure) -> CpuReason {
    CpuReason::new(
        format!("{variable}=1 is set, which costs some speed, since {fault}"),
        "update the driver; `llama-hip doctor --report` checks again, and writes a bug report",
    )
}

pub(super) fn cure_is_too_late(Cure { variable, fault }: &Cure) -> CpuReason {
    CpuReason::new(
        format!("{fault}, and this program has already started the driver"),
        format!("set {variable}=1, with which it passes; or load this model first"),
    )
}

pub(super) fn joined(reasons: Vec<CpuReason>) -> Option<CpuReason> {
    reasons.into_iter().reduce(|first, next| {
        let cause = format!("{}; and {}", first.cause(), next.cause());
        match first.fix() == next.fix() {
            true => CpuReason::new(cause, first.fix()),
            false => CpuReason::new(cause, format!("{}; or {}", first.fix(), next.fix())),
        }
    })
}

fn not_built(native: Native, module: &str) -> CpuReason {
    let manifest = native.runtime().manifest();
    match manifest.no_hip_reason().zip(manifest.no_hip_fix()) {
        Some((cause, fix)) if module == HIP => {
            CpuReason::new(format!("this program was built without HIP: {cause}"), fix)
        }
        _ => CpuReason::new(
            format!("this program was built without {}", title(module)),
            format!("build again with GGML_{}=on", module.to_ascii_uppercase()),
        ),
    }
}

fn hip_finds_none(native: Native) -> CpuReason {
    let system = Host::current().gpus();
    let (cause, fix) = match system.problems().first() {
        Some(problem) => (problem.message(), problem.fix()),
        None => (
            "the HIP runtime does not list the system's GPU",
            "update the driver and ROCm; `llama-hip doctor` shows what is loaded",
        ),
    };
    let cause = format!("the HIP module is loaded, but found no GPU: {cause}");
    let fix = (native.runtime().other_hip_runtime_advice())
        .map_or(fix.to_owned(), |advice| format!("{fix}; {advice}"));
    if system.is_known_to_be_empty() {
        return CpuReason::new(cause, fix);
    }
    offering_vulkan(native, &cause, &fix)
}

fn vulkan_finds_none() -> CpuReason {
    let fix = if Host::current().gpus().is_known_to_be_empty() {
        "this machine has no AMD GPU, so there is nothing to install; a GPU of another make needs its Vulkan driver"
    } else if cfg!(windows) {
        "update the GPU's display driver"
    } else {
        "install the GPU's Vulkan driver (Mesa's RADV), and let this user open /dev/dri/renderD*, \
         by the group `render`; in a container, pass `--device /dev/dri`"
    };
    CpuReason::new("the Vulkan module is loaded, but found no GPU", fix)
}

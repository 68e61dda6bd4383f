//! Asks the operating system for its GPUs, and applies the runtime's variables to them.

use super::{Gpus, linux, overrides, visibility, windows, wsl};
use crate::install::advice;
use crate::probe::Probe;
use crate::{Host, Install, Problem, ProblemKind};

impl Host {
    /// Finds the GPUs alone. On Linux this reads a few dozen small files and runs nothing.
    pub fn gpus(&self) -> Gpus {
        discover(&Probe::new(self), &[])
    }
}

/// `installs` supply the runtime's tools on Windows and WSL2, best first.
pub(crate) fn discover(probe: &Probe, installs: &[Install]) -> Gpus {
    let mut found = if probe.is_windows() {
        windows::discover(probe, installs)
    } else if wsl::is_wsl(probe) {
        wsl::discover(probe, installs)
    } else {
        linux::discover(probe)
    };
    visibility::apply(probe.host, &mut found);
    overrides::apply(probe.host, &mut found);
    found.problems.extend(found.gpus.iter().filter(|gpu| gpu.gfx.is_none()).map(|gpu| {
        Problem::warning(
            ProblemKind::UnknownGpu,
            format!("the gfx target of {} is not known: it is too old for ROCm, or newer than this program", gpu.name),
            format!("{}; or, if ROCm supports it, set GGML_GPU_TARGETS to the target that `rocminfo` or `hipInfo` prints", advice::VULKAN),
        )
    }));
    found.problems.sort_by_key(Problem::severity);
    found
}

//! Where a model runs.

use std::fmt;
use std::sync::Once;

use super::backend::title;
use super::choice::{Choice, Device};
use super::gpu::Gpu;
use super::remote::RemoteDevice;
use crate::CpuReason;

/// Where a model runs. It prints as `CPU`, or as the GPUs' names and the layers on them.
#[derive(Clone, Debug)]
pub struct Placement {
    choice: Choice,
    remotes: Vec<RemoteDevice>,
    gpu_layers: usize,
    layers: usize,
}

impl Placement {
    pub(crate) fn new(
        choice: Choice,
        remotes: Vec<RemoteDevice>,
        gpu_layers: usize,
        layers: usize,
    ) -> Self {
        Self {
            gpu_layers: if choice.gpus().is_empty() && remotes.is_empty() {
                0
            } else {
                gpu_layers
            },
            choice,
            remotes,
            layers,
        }
    }

    /// The GPUs in use, as they were before the model was loaded. Empty on a CPU run.
    pub fn gpus(&self) -> &[Gpu] {
        self.choice.gpus()
    }

    /// The other machines' devices, with the layers on each.
    pub fn remotes(&self) -> &[RemoteDevice] {
        &self.remotes
    }

    /// What computes: `hip`, `vulkan`, `cpu`, `rpc` if only other machines do, or another module's name. Of several GPUs, this is the
    /// first one's; each has its own [`backend`](Gpu::backend).
    pub fn backend(&self) -> &str {
        let other = if self.remotes.is_empty() {
            "cpu"
        } else {
            "rpc"
        };
        self.gpus()
            .first()
            .map_or(other, |gpu| &gpu.route().module.name)
    }

    /// On a GPU, why a better card or back end was passed over, or flash attention is off.
    pub fn fallbacks(&self) -> impl Iterator<Item = &CpuReason> {
        self.choice
            .fallbacks()
            .iter()
            .map(|fallback| &fallback.reason)
    }

    /// Why no GPU, and no other machine, is in use.
    pub fn cpu_reason(&self) -> Option<&CpuReason> {
        match &self.choice {
            Choice::Cpu(reason) if self.remotes.is_empty() => Some(reason),
            Choice::Cpu(_) | Choice::Gpus(..) => None,
        }
    }

    /// How many of the [`layers`](Self::layers) are on a GPU, or on another machine.
    pub fn gpu_layers(&self) -> usize {
        self.gpu_layers
    }

    /// The model's blocks, and one more for its output.
    pub fn layers(&self) -> usize {
        self.layers
    }

    /// Logs it. The warnings come once in a process.
    pub(crate) fn announce(&self, requested: Device) {
        static OF_CPU: Once = Once::new();
        static OF_FAULTS: Once = Once::new();
        let (faults, others): (Vec<_>, Vec<_>) = self
            .choice
            .fallbacks()
            .iter()
            .partition(|fallback| fallback.is_fault);
        if !faults.is_empty() {
            OF_FAULTS.call_once(|| {
                (faults.iter())
                    .for_each(|fault| tracing::warn!(target: "llama_hip", "{}", fault.reason));
            });
        }
        (others.iter()).for_each(|other| tracing::debug!(target: "llama_hip", "{}", other.reason));
        if let Choice::Cpu(reason) = &self.choice
            && !self.remotes.is_empty()
            && requested != Device::Cpu
        {
            tracing::warn!(target: "llama_hip", "no GPU of this machine is used: {reason}");
        }
        match self.cpu_reason() {
            None => {
                tracing::info!(target: "llama_hip", "running on {self} through {}", title(self.backend()))
            }
            Some(_) if requested == Device::Cpu => {
                tracing::info!(target: "llama_hip", "running on {self}")
            }
            Some(reason) => OF_CPU
                .call_once(|| tracing::warn!(target: "llama_hip", "running on the CPU: {reason}")),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remote = |it: &RemoteDevice| format!("{} with {}", it.name(), it.layers);
        let gpus = self.gpus().iter().map(|gpu| gpu.name().to_owned());
        let names: Vec<_> = gpus.chain(self.remotes.iter().map(remote)).collect();
        match names[..] {
            [] => formatter.write_str("CPU"),
            _ => write!(
                formatter,
                "{} ({} of {} layers)",
                names.join(" and "),
                self.gpu_layers,
                self.layers
            ),
        }
    }
}

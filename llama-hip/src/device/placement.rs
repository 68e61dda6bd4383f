//! Where a model runs.

use std::fmt;
use std::io::{self, Write};
use std::sync::Once;

use serde::{Serialize, Serializer};
use tracing::subscriber::NoSubscriber;

use super::allocation::{Allocation, DeviceShare};
use super::backend::title;
use super::choice::Choice;
use super::gpu::Gpu;
use super::remote::RemoteDevice;
use super::request::Device;
use crate::CpuReason;

/// Where a model runs. It prints as `CPU`, or as each device with its layers and the size of its weights.
///
/// It serialises as its figures, from [`devices`](Self::devices) to [`is_pinned`](Self::is_pinned).
#[derive(Clone, Debug)]
pub struct Placement {
    choice: Choice,
    remotes: Vec<RemoteDevice>,
    pub(crate) allocation: Allocation,
    reasons: Vec<String>,
}

/// All of a placement that can cross between processes.
#[cfg(feature = "worker")]
#[derive(Serialize, serde::Deserialize)]
#[serde(remote = "Placement")]
pub(crate) struct WholePlacement {
    choice: Choice,
    remotes: Vec<RemoteDevice>,
    allocation: Allocation,
    reasons: Vec<String>,
}

impl Placement {
    pub(crate) fn new(
        choice: Choice,
        remotes: Vec<RemoteDevice>,
        allocation: Allocation,
        reasons: Vec<String>,
    ) -> Self {
        Self {
            choice,
            remotes,
            allocation,
            reasons,
        }
    }

    /// The layers and bytes on each device in use. The CPU is always there, and comes last.
    pub fn devices(&self) -> &[DeviceShare] {
        &self.allocation.devices
    }

    /// How many of the [`gpu_layers`](Self::gpu_layers) have left their experts on the CPU.
    pub fn cpu_expert_layers(&self) -> usize {
        self.allocation.cpu_expert_layers
    }

    /// The most tokens in one context.
    pub fn context_size(&self) -> usize {
        self.allocation.context_size
    }

    /// The most tokens of a prompt that are evaluated at once.
    pub fn batch_size(&self) -> usize {
        self.allocation.batch_size
    }

    /// The GPU memory that holds the most used of the CPU's experts, until a long context needs it.
    pub fn expert_cache_bytes(&self) -> u64 {
        self.allocation.expert_cache_bytes
    }

    /// Whether the CPU's weights lie in pinned RAM, from which a GPU reads them fastest.
    pub fn is_pinned(&self) -> bool {
        self.allocation.is_pinned
    }

    /// Why the plan is as it is, a sentence for each choice.
    pub fn reasons(&self) -> &[String] {
        &self.reasons
    }

    /// The GPUs in use, as they were before the model was loaded. Empty on a CPU run, and for a model in a
    /// worker, since this process then opens no GPU: [`devices`](Self::devices) names them.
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
        let mut shares = self.allocation.accelerators().iter();
        let other = match shares.find(|share| share.backend != "rpc") {
            Some(own) => &own.backend,
            None if self.remotes.is_empty() => "cpu",
            None => "rpc",
        };
        self.gpus().first().map_or(other, |gpu| gpu.route().module)
    }

    /// On a GPU, why a better card or back end was passed over, or a feature is off.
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
        self.allocation
            .accelerators()
            .iter()
            .map(|it| it.layers)
            .sum()
    }

    /// The model's blocks, and one more for its output.
    pub fn layers(&self) -> usize {
        self.allocation.layers()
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
            OF_FAULTS.call_once(|| faults.iter().for_each(|fault| warn(&fault.reason)));
        }
        (others.iter()).for_each(|other| tracing::debug!(target: "llama_hip", "{}", other.reason));
        if let Choice::Cpu(reason) = &self.choice
            && !self.remotes.is_empty()
            && requested != Device::Cpu
        {
            warn(format_args!("no GPU of this machine is used: {reason}"));
        }
        (self.reasons.iter()).for_each(|reason| tracing::debug!(target: "llama_hip", "{reason}"));
        let context = format!("with a context of {} tokens", self.context_size());
        match self.cpu_reason() {
            None => {
                tracing::info!(target: "llama_hip", "running on {self} through {}, {context}", title(self.backend()))
            }
            Some(_) if requested == Device::Cpu => {
                tracing::info!(target: "llama_hip", "running on {self}, {context}")
            }
            Some(reason) => OF_CPU.call_once(|| warn(format_args!("running on the CPU: {reason}"))),
        }
    }
}

/// A program that keeps no log must not be slow in silence.
fn warn(text: impl fmt::Display) {
    tracing::warn!(target: "llama_hip", "{text}");
    if tracing::dispatcher::get_default(|current| current.is::<NoSubscriber>()) {
        let _ = writeln!(io::stderr(), "llama-hip: {text}");
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.allocation.fmt(formatter)
    }
}

impl Serialize for Placement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.allocation.serialize(serializer)
    }
}

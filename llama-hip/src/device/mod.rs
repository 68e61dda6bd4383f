//! Listing and choosing devices.

mod gpu;
mod reason;
mod rules;

use std::fmt;

pub use self::gpu::{Gpu, gpus, no_gpu_reason};
pub use self::reason::CpuReason;
use crate::native::{DeviceKind, Native};
use crate::{Error, Result};

/// Whether a model should run on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A GPU if one can be used, or else the CPU, with a [`CpuReason`].
    #[default]
    Auto,
    /// A GPU, or else [`Error::NoGpu`].
    Gpu,
    /// The CPU. No GPU library is loaded.
    Cpu,
}

#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Gpus(Vec<Gpu>),
    Cpu(CpuReason),
}

impl Choice {
    pub(crate) fn gpus(&self) -> &[Gpu] {
        match self {
            Self::Gpus(gpus) => gpus,
            Self::Cpu(_) => &[],
        }
    }
}

/// GPUs that are `named` by their index must all work; otherwise the best is taken.
pub(crate) fn choose(native: Native, device: Device, named: &[usize]) -> Result<Choice> {
    if device == Device::Cpu {
        return Ok(Choice::Cpu(CpuReason::requested()));
    }
    let all = gpus()?;
    let chosen = if all.is_empty() {
        Err(reason::no_gpu(native))
    } else if named.is_empty() {
        rules::best(&all, Gpu::standing).map(|gpu| vec![gpu.clone()])
    } else {
        rules::check_indices(named, all.len())?;
        named
            .iter()
            .map(|&index| {
                all[index]
                    .problem()
                    .cloned()
                    .map_or(Ok(all[index].clone()), Err)
            })
            .collect()
    };
    match chosen {
        Ok(gpus) => Ok(Choice::Gpus(gpus)),
        Err(reason) if device == Device::Auto && named.is_empty() => Ok(Choice::Cpu(reason)),
        Err(reason) => Err(Error::NoGpu(reason)),
    }
}

/// The machine's memory, as ggml counts it.
pub(crate) fn ram(native: Native) -> Result<u64> {
    let cpu = native
        .devices()
        .flatten()
        .find(|device| device.kind == DeviceKind::Cpu);
    cpu.map(|cpu| cpu.memory_total)
        .ok_or_else(|| Error::Inference {
            reason: "no CPU back end is loaded".into(),
        })
}

/// Where a model runs. It prints as `CPU`, or as the GPUs' names and the layers on them.
#[derive(Clone, Debug)]
pub struct Placement {
    choice: Choice,
    gpu_layers: usize,
    layers: usize,
}

impl Placement {
    pub(crate) fn new(choice: Choice, gpu_layers: usize, layers: usize) -> Self {
        Self {
            gpu_layers: if choice.gpus().is_empty() {
                0
            } else {
                gpu_layers
            },
            choice,
            layers,
        }
    }

    /// The GPUs in use, as they were before the model was loaded. Empty on a CPU run.
    pub fn gpus(&self) -> &[Gpu] {
        self.choice.gpus()
    }

    /// Why no GPU is in use.
    pub fn cpu_reason(&self) -> Option<&CpuReason> {
        match &self.choice {
            Choice::Gpus(_) => None,
            Choice::Cpu(reason) => Some(reason),
        }
    }

    /// How many of the [`layers`](Self::layers) are on a GPU.
    pub fn gpu_layers(&self) -> usize {
        self.gpu_layers
    }

    /// The model's blocks, and one more for its output.
    pub fn layers(&self) -> usize {
        self.layers
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.gpus().iter().map(Gpu::name).collect();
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

//! Where a model runs.

use std::fmt;

use super::choice::Choice;
use super::gpu::Gpu;
use crate::CpuReason;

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

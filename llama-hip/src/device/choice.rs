//! Which GPUs a model runs on.

use super::gpu::{Gpu, gpus};
use super::{reason, rules};
use crate::native::Native;
use crate::{CpuReason, Error, Result};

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

/// Why [`Device::Auto`] would find no GPU to use, or `None` if it would find one.
pub fn no_gpu_reason() -> Result<Option<CpuReason>> {
    Ok(match choose(Native::get()?, Device::Auto, &[])? {
        Choice::Gpus(_) => None,
        Choice::Cpu(reason) => Some(reason),
    })
}

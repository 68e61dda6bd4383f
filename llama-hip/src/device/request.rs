//! What the user asks of the devices.

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use crate::Cancel;

/// Whether a model should run on a GPU.
///
/// The best GPU is the largest discrete one, or else the integrated one. Where `Auto` finds none that
/// is usable, [`Placement::cpu_reason`](crate::Placement::cpu_reason) says why, and that is logged once as a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Device {
    /// A GPU if one can be used, or else the CPU, with a [`CpuReason`](crate::CpuReason).
    #[default]
    Auto,
    /// A GPU, or else [`Error::NoGpu`](crate::Error::NoGpu).
    Gpu,
    /// The CPU. No GPU library is loaded.
    Cpu,
}

#[derive(Clone, Copy)]
pub(crate) struct DeviceRequest<'a> {
    pub(crate) device: Device,
    pub(crate) backend: Backend,
    /// GPUs by their index, which must all work. With none, the best is taken.
    pub(crate) named: &'a [usize],
    pub(crate) needs_flash_attention: bool,
    pub(crate) self_tests: bool,
    pub(crate) cancel: &'a Cancel,
    /// Called a few times a second while a self-test runs.
    pub(crate) on_wait: &'a dyn Fn(),
}

impl<'a> DeviceRequest<'a> {
    pub(crate) fn new(cancel: &'a Cancel) -> Self {
        Self {
            device: Device::Auto,
            backend: Backend::Auto,
            named: &[],
            needs_flash_attention: false,
            self_tests: true,
            cancel,
            on_wait: &|| (),
        }
    }

    /// What the user names must work.
    pub(crate) fn allows_cpu(self) -> bool {
        self.device != Device::Gpu && self.backend == Backend::Auto && self.named.is_empty()
    }
}

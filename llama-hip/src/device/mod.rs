//! Listing and choosing devices.

mod choice;
mod gpu;
mod host;
mod placement;
mod reason;
mod rules;

pub(crate) use self::choice::{Choice, choose};
pub use self::choice::{Device, no_gpu_reason};
pub use self::gpu::{Gpu, gpus};
pub(crate) use self::host::Host;
pub use self::placement::Placement;

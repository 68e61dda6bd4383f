//! Listing and choosing devices.

mod choice;
mod gpu;
mod placement;
mod reason;
mod rules;

pub(crate) use self::choice::{Choice, choose};
pub use self::choice::{Device, no_gpu_reason};
pub use self::gpu::{Gpu, gpus};
pub use self::placement::Placement;

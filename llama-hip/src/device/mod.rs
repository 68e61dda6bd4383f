//! Listing, checking and choosing devices.

mod backend;
mod choice;
mod gpu;
mod host;
mod placement;
mod qualify;
mod reason;
mod route;
mod rules;

pub use self::backend::Backend;
pub(crate) use self::choice::{Choice, Request, choose};
pub use self::choice::{Device, no_gpu_reason};
pub use self::gpu::{Gpu, gpus};
pub(crate) use self::host::Host;
pub use self::placement::Placement;
pub use self::qualify::{Speed, Verdict};

//! Listing, checking and choosing devices.

mod accelerator;
mod backend;
mod choice;
mod gpu;
mod host;
mod placement;
mod qualify;
mod reason;
mod remote;
mod route;
mod rules;

pub(crate) use self::accelerator::Accelerator;
pub use self::backend::Backend;
pub(crate) use self::choice::{Choice, Request, choose};
pub use self::choice::{Device, no_gpu_reason};
pub use self::gpu::{Gpu, gpus};
pub(crate) use self::host::Host;
pub use self::placement::Placement;
pub use self::qualify::{Speed, Verdict};
pub use self::remote::RemoteDevice;
pub(crate) use self::remote::{Remotes, check_addresses};
#[cfg(feature = "rpc")]
pub use self::remote::{RpcAuth, RpcServer, remote_devices, remote_devices_with};

//! Listing, checking and choosing devices.

mod accelerator;
mod backend;
mod choice;
mod gpu;
mod host;
mod placement;
mod reason;
mod remote;
mod route;
mod rules;
mod self_test;

pub(crate) use self::accelerator::Accelerator;
pub use self::backend::Backend;
pub(crate) use self::choice::{Choice, DeviceRequest, choose};
pub use self::choice::{Device, no_gpu_reason};
pub use self::gpu::{Gpu, gpus};
pub(crate) use self::host::Host;
pub use self::placement::Placement;
pub use self::remote::RemoteDevice;
pub(crate) use self::remote::{Remotes, check_addresses};
#[cfg(feature = "rpc")]
pub use self::remote::{RpcAuth, RpcServer, remote_devices, remote_devices_with};
pub use self::self_test::{Speed, Verdict};

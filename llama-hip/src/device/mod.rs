//! Listing, testing and choosing devices.

mod accelerator;
mod allocation;
mod backend;
mod choice;
mod chooser;
mod copies;
mod driver_settings;
mod gpu;
mod hidden;
mod host;
mod memory;
mod modules;
mod placement;
mod rates;
mod reason;
mod remote;
mod request;
mod route;
mod rules;
mod self_test;
mod system;
mod work;

pub(crate) use self::accelerator::Accelerator;
pub use self::allocation::{Allocation, DeviceShare};
pub use self::backend::Backend;
pub(crate) use self::choice::{Choice, Fallback};
pub(crate) use self::chooser::Chooser;
pub use self::chooser::no_gpu_reason;
pub(crate) use self::driver_settings::record as record_driver_setting;
pub use self::driver_settings::{DriverSetting, driver_settings};
pub use self::gpu::{Gpu, gpus};
pub(crate) use self::host::Host;
pub use self::placement::Placement;
#[cfg(feature = "worker")]
pub(crate) use self::placement::WholePlacement;
#[cfg(test)]
pub(crate) use self::rates::Curve;
pub(crate) use self::rates::Rates;
pub use self::remote::RemoteDevice;
pub(crate) use self::remote::{Remotes, check_addresses};
#[cfg(feature = "rpc")]
pub use self::remote::{RpcAuth, RpcServer, remote_devices, remote_devices_with};
pub use self::request::Device;
pub(crate) use self::request::DeviceRequest;
#[cfg(all(test, target_os = "linux"))]
pub(crate) use self::route::{Route, by_card};
pub(crate) use self::self_test::Workload;
pub use self::self_test::{Speed, Verdict};
#[cfg(all(test, target_os = "linux"))]
pub(crate) use self::system::{System, SystemGpu};
pub(crate) use self::work::Work;

//! Other machines' devices, through ggml's RPC back end.

mod address;
mod greeting;
mod peers;
#[cfg(feature = "rpc")]
mod server;
#[cfg(feature = "rpc")]
mod tensor_cache;

pub use self::peers::RemoteDevice;
#[cfg(feature = "rpc")]
pub use self::peers::remote_devices;
pub(crate) use self::peers::{Remotes, check_addresses};
#[cfg(feature = "rpc")]
pub use self::server::RpcServer;

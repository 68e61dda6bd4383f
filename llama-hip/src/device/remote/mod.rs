//! Other machines' devices, through ggml's RPC back end.

mod address;
#[cfg(feature = "rpc")]
mod client;
#[cfg(feature = "rpc")]
mod greeting;
#[cfg(feature = "rpc")]
mod handshake;
#[cfg(feature = "rpc")]
mod key;
#[cfg(feature = "rpc")]
mod listener;
mod peers;
#[cfg(feature = "rpc")]
mod server;
#[cfg(feature = "rpc")]
mod socket;
#[cfg(feature = "rpc")]
mod tensor_cache;

pub use self::peers::RemoteDevice;
pub(crate) use self::peers::{Remotes, check_addresses};
#[cfg(feature = "rpc")]
pub use self::{
    client::{remote_devices, remote_devices_with},
    key::RpcAuth,
    server::RpcServer,
};

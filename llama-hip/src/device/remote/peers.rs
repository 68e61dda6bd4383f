//! The remote devices of one model.

use std::net::SocketAddrV4;

use super::address;
use crate::device::accelerator::Accelerator;
use crate::native::ModelParams;
use crate::{Error, Result};

/// With the local GPUs, llama.cpp takes 16 devices.
pub(super) const MOST_DEVICES: usize = 12;

/// A device of another machine, which an RPC server offers.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct RemoteDevice {
    /// Its server, as that was named.
    pub address: String,
    /// Its place among that server's devices.
    pub index: usize,
    /// The bytes that it offered.
    pub memory_free: u64,
    /// How many of a model's layers it holds.
    pub layers: usize,
}

impl RemoteDevice {
    /// For `llama-hip serve`: the server that an address, as people type it, stands for.
    #[doc(hidden)]
    pub fn resolve(typed: &str) -> Result<SocketAddrV4> {
        address::resolve(typed)
    }

    #[cfg(feature = "rpc")]
    pub(crate) fn name(&self) -> String {
        match self.index {
            0 => self.address.clone(),
            index => format!("{} device {index}", self.address),
        }
    }
}

pub(crate) fn check_addresses(addresses: &[String]) -> Result<()> {
    Error::check_range(
        "the number of RPC servers",
        addresses.len(),
        0..=MOST_DEVICES,
    )?;
    (addresses.iter()).try_for_each(|typed| address::parse(typed).map(drop))
}

/// Open connections, and their devices in the order that the servers were named.
#[derive(Clone, Default)]
pub(crate) struct Remotes {
    pub(crate) devices: Vec<RemoteDevice>,
    pub(crate) accelerators: Vec<Accelerator>,
    /// One of them gets flash attention wrong.
    pub(crate) forbids_flash_attention: bool,
    #[cfg(feature = "rpc")]
    pub(super) peers: Vec<std::sync::Arc<crate::native::Peer>>,
}

impl Remotes {
    /// The connections then stay open for as long as a model that is loaded with `params`.
    #[cfg_attr(not(feature = "rpc"), expect(unused_variables))]
    pub(crate) fn hand_to(self, params: &mut ModelParams) {
        #[cfg(feature = "rpc")]
        params.peers.extend(self.peers);
    }
}

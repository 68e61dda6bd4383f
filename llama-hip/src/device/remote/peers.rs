//! The servers that this process uses.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex, Weak};

use super::{address, greeting};
use crate::background::lock;
use crate::device::accelerator::Accelerator;
use crate::native::{Native, Peer, Rpc};
use crate::{Cancel, Error, Result};

/// With the local GPUs, llama.cpp takes 16 devices.
const MOST_DEVICES: usize = 12;

/// A device of another machine, which an RPC server offers.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub(crate) fn name(&self) -> String {
        match self.index {
            0 => self.address.clone(),
            index => format!("{} device {index}", self.address),
        }
    }
}

/// Asks the RPC server at `HOST:PORT` for its devices, with the checks that a load makes.
#[cfg(feature = "rpc")]
pub fn remote_devices(address: &str) -> Result<Vec<RemoteDevice>> {
    let remotes = Remotes::connect(Native::get()?, &[address.to_owned()], &Cancel::new())?;
    Ok(remotes.devices)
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
#[derive(Default)]
pub(crate) struct Remotes {
    pub(crate) devices: Vec<RemoteDevice>,
    pub(crate) accelerators: Vec<Accelerator>,
    peers: Vec<Arc<Peer>>,
}

impl Remotes {
    pub(crate) fn connect(native: Native, addresses: &[String], cancel: &Cancel) -> Result<Self> {
        let mut remotes = Self::default();
        for typed in addresses.iter().map(|typed| typed.trim()) {
            if cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let peer = peer(Rpc::get(native)?, typed)?;
            if remotes.peers.iter().any(|known| Arc::ptr_eq(known, &peer)) {
                return Err(Error::remote(typed, "it is named twice", "name it once"));
            }
            for device in peer.devices().map_err(Error::inference)? {
                let remote = RemoteDevice {
                    address: typed.to_owned(),
                    index: device.index,
                    memory_free: device.memory_free,
                    layers: 0,
                };
                remotes.accelerators.push(Accelerator {
                    name: remote.name(),
                    free: Some(device.memory_free),
                    carve_out: None,
                    gpu: None,
                    device,
                });
                remotes.devices.push(remote);
            }
            remotes.peers.push(peer);
        }
        Error::check_range(
            "the number of remote devices",
            remotes.devices.len(),
            0..=MOST_DEVICES,
        )?;
        Ok(remotes)
    }
}

/// A server has one client at a time, so one that we are using would leave our own greeting unanswered.
fn peer(rpc: Rpc, typed: &str) -> Result<Arc<Peer>> {
    static IN_USE: Mutex<BTreeMap<SocketAddrV4, Weak<Peer>>> = Mutex::new(BTreeMap::new());
    let address = address::resolve(typed)?;
    let mut in_use = lock(&IN_USE);
    if let Some(peer) = in_use.get(&address).and_then(Weak::upgrade) {
        return Ok(peer);
    }
    greeting::check(typed, address, rpc.version())?;
    let peer = rpc
        .connect(address)
        .map_err(|failure| Error::remote(typed, &failure.reason, "restart it"))?;
    let peer = Arc::new(peer);
    in_use.insert(address, Arc::downgrade(&peer));
    Ok(peer)
}

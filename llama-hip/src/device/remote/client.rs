//! Connecting to servers, and sharing those that this process already uses.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex, Weak};

use super::handshake::ServerInfo;
use super::key::{Key, RpcAuth};
use super::peers::{MOST_DEVICES, RemoteDevice, Remotes};
use super::{address, greeting};
use crate::device::accelerator::Accelerator;
use crate::device::memory::GpuMemory;
use crate::device::rates::Rates;
use crate::device::request::DeviceRequest;
use crate::lock::lock;
use crate::native::{Native, Peer, Rpc};
use crate::{Error, Result};

/// Asks the RPC server at `HOST:PORT` for its devices, with the checks that a load makes.
pub fn remote_devices(address: &str) -> Result<Vec<RemoteDevice>> {
    remote_devices_with(address, &RpcAuth::Auto)
}

/// The same as [`remote_devices`], with another key or none.
pub fn remote_devices_with(address: &str, auth: &RpcAuth) -> Result<Vec<RemoteDevice>> {
    let mut remotes = Remotes::default();
    remotes.add(Native::get()?, address.trim(), auth)?;
    Ok(remotes.devices)
}

impl Remotes {
    pub(crate) fn connect(
        native: Native,
        addresses: &[String],
        auth: &RpcAuth,
        request: DeviceRequest<'_>,
    ) -> Result<Self> {
        let mut remotes = Self::default();
        for typed in addresses.iter().map(|typed| typed.trim()) {
            if request.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            remotes.add(native, typed, auth)?;
            if remotes.forbids_flash_attention && request.needs_flash_attention {
                return Err(Error::remote(
                    typed,
                    "flash attention fails its check there",
                    "leave flash attention and the KV cache at their defaults, or start that server with another --backend",
                ));
            }
        }
        Ok(remotes)
    }

    fn add(&mut self, native: Native, typed: &str, auth: &RpcAuth) -> Result<()> {
        let (peer, server) = peer(Rpc::get(native)?, typed, auth.key()?)?;
        if self.peers.iter().any(|known| Arc::ptr_eq(known, &peer)) {
            return Err(Error::remote(typed, "it is named twice", "name it once"));
        }
        let devices = (peer.devices())
            .map_err(|failure| Error::remote(typed, &failure.reason, "restart it"))?;
        for device in devices {
            let remote = RemoteDevice {
                address: typed.to_owned(),
                index: device.index,
                memory_free: device.memory_free,
                layers: 0,
            };
            self.accelerators.push(Accelerator {
                name: remote.name(),
                backend: "rpc",
                memory: GpuMemory {
                    limit: Some(device.memory_free),
                    ..GpuMemory::default()
                },
                rates: Rates::default(),
                gpu: None,
                device,
            });
            self.devices.push(remote);
        }
        self.peers.push(peer);
        self.forbids_flash_attention |= server.forbids_flash_attention;
        let count = self.devices.len();
        Error::check_range("the number of remote devices", count, 0..=MOST_DEVICES)
    }
}

/// A server has one client at a time, so one that we are using would never give us a second turn.
fn peer(rpc: Rpc, typed: &str, key: Option<Key>) -> Result<(Arc<Peer>, ServerInfo)> {
    /// A connection is shared only by those who ask for the same proof.
    type Id = (SocketAddrV4, Option<String>);
    static IN_USE: Mutex<BTreeMap<Id, (Weak<Peer>, ServerInfo)>> = Mutex::new(BTreeMap::new());

    let address = address::resolve(typed)?;
    let id = (address, key.as_ref().map(|key| key.secret.clone()));
    let mut in_use = lock(&IN_USE);
    if let Some((peer, server)) = in_use.get(&id)
        && let Some(peer) = peer.upgrade()
    {
        return Ok((peer, *server));
    }
    let (stream, server) = greeting::connect(typed, address, rpc.version(), key.as_ref())?;
    let peer = (rpc.connect(address, stream))
        .map_err(|failure| Error::remote(typed, &failure.reason, "restart it"))?;
    let peer = Arc::new(peer);
    in_use.insert(id, (Arc::downgrade(&peer), server));
    Ok((peer, server))
}

//! ggml's RPC back end: a connection to a server, and being one.

use std::ffi::{CString, c_void};
use std::net::{SocketAddrV4, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use ggml_hip_layout::os::RPC;
use ggml_hip_sys::LoadError;
use ggml_hip_sys::raw::lh_text;
use ggml_hip_sys::raw::rpc_bindings as raw;

use super::backend::Handle;
use super::{BackendDevice, DeviceKind, Failure, Native, c_path, copy, locks, stream};

#[derive(Clone, Copy)]
pub(crate) struct Rpc(Native, &'static raw::Rpc);

/// What a server asks of its owner.
pub(crate) trait Hooks {
    /// Waits for the next client. `None` ends the server.
    fn accept(&mut self) -> Option<TcpStream>;
    /// How much to offer of the device at `index`, which has that much `free`.
    fn offer(&mut self, index: usize, free: u64) -> u64;
    fn store(&mut self, name: &str, bytes: &[u8]);
    /// Whether the `bytes` that were read from the cache are those that were stored.
    fn is_intact(&mut self, name: &str, bytes: &[u8]) -> bool;
}

impl Rpc {
    pub(crate) fn get(native: Native) -> Result<Self, LoadError> {
        static LIBRARY: OnceLock<Result<raw::Rpc, LoadError>> = OnceLock::new();
        // SAFETY: this is that library's table.
        let open = || unsafe { (native.runtime()).open_extra(RPC, "rpc", raw::Rpc::from_library) };
        Ok(Self(
            native,
            LIBRARY.get_or_init(open).as_ref().map_err(Clone::clone)?,
        ))
    }

    pub(crate) fn version(self) -> [u8; 3] {
        let mut version = [0; 3];
        // SAFETY: it writes three bytes.
        unsafe { self.1.lh_rpc_version(version.as_mut_ptr()) };
        version
    }

    /// ggml ends the process if no server of its version answers on the `stream`.
    pub(crate) fn connect(self, address: SocketAddrV4, stream: TcpStream) -> Result<Peer, Failure> {
        let endpoint = CString::new(address.to_string()).unwrap_or_default();
        let stream = stream::into_raw(stream);
        // SAFETY: the text outlives the call, which takes the stream.
        let pointer =
            (self.0).pointer(|_| unsafe { self.1.lh_peer_new(endpoint.as_ptr(), stream) })?;
        Ok(Peer { rpc: self, pointer })
    }

    /// Returns only when it fails.
    pub(crate) fn serve(
        self,
        devices: &[BackendDevice],
        threads: usize,
        cache: Option<&Path>,
        mut hooks: &mut dyn Hooks,
    ) -> Result<(), Failure> {
        let cache = cache.map(c_path).transpose()?;
        let devices: Vec<_> = devices.iter().map(|device| device.handle.0).collect();
        let server = raw::lh_rpc_server {
            threads,
            devices: devices.as_ptr(),
            device_count: devices.len(),
            cache: cache.as_ref().map_or(ptr::null(), |folder| folder.as_ptr()),
            data: (&raw mut hooks).cast(),
            accept: Some(accept),
            offer: Some(offer),
            store: Some(store),
            is_intact: Some(is_intact),
        };
        // SAFETY: every pointer outlives the call.
        self.0.check(|_| unsafe { self.1.lh_rpc_serve(&server) })
    }
}

/// # Safety
/// `data` must be what [`Rpc::serve`] gave its running server.
unsafe fn with_hooks<T: Default>(data: *mut c_void, call: impl FnOnce(&mut dyn Hooks) -> T) -> T {
    // SAFETY: the caller's promise. The server calls back on one thread, and one call at a time.
    let hooks = unsafe { &mut **data.cast::<&mut dyn Hooks>() };
    // The hook has printed a panic, which must not unwind into C++.
    locks::calling_back(|| catch_unwind(AssertUnwindSafe(|| call(hooks)))).unwrap_or_default()
}

unsafe extern "C" fn accept(data: *mut c_void, accepted: *mut raw::lh_stream) -> bool {
    // SAFETY: the server passes its `data`, and room for a stream, which it then owns.
    unsafe {
        let client = with_hooks(data, |hooks| hooks.accept());
        (client.map(|client| accepted.write(stream::into_raw(client)))).is_some()
    }
}

unsafe extern "C" fn offer(data: *mut c_void, index: usize, free: *mut usize) {
    // SAFETY: the server passes its `data`, and a number of its own.
    unsafe {
        with_hooks(data, |hooks| {
            *free = hooks.offer(index, *free as u64) as usize
        })
    }
}

unsafe extern "C" fn store(data: *mut c_void, name: lh_text, bytes: lh_text) {
    // SAFETY: the server passes its `data`, and two texts that last for this call.
    unsafe {
        let bytes = std::slice::from_raw_parts(bytes.data.cast(), bytes.size);
        with_hooks(data, |hooks| hooks.store(&copy(name), bytes));
    }
}

unsafe extern "C" fn is_intact(data: *mut c_void, name: lh_text, bytes: lh_text) -> bool {
    // SAFETY: as in `store`.
    unsafe {
        let bytes = std::slice::from_raw_parts(bytes.data.cast(), bytes.size);
        with_hooks(data, |hooks| hooks.is_intact(&copy(name), bytes))
    }
}

/// Keeps the connection to a server open, and so keeps other clients out. ggml cannot connect
/// again by itself, so this must outlive every use of its devices.
pub(crate) struct Peer {
    rpc: Rpc,
    pointer: NonNull<raw::lh_peer>,
}

// SAFETY: ggml sends each connection's requests through a locked queue, from any thread.
unsafe impl Send for Peer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Peer {}

impl Peer {
    /// Its devices, with the memory that they have now.
    pub(crate) fn devices(&self) -> Result<Vec<BackendDevice>, Failure> {
        let (Rpc(native, library), peer) = (self.rpc, self.pointer.as_ptr());
        // SAFETY: the peer is live, and the shim checks the index.
        let handles = (0..).map(|index| unsafe { library.lh_peer_device(peer, index) });
        let describe = |(index, handle)| {
            let (mut free, mut total) = (0, 0);
            native.check(|_| {
                // SAFETY: the same, and both numbers are writable.
                unsafe { library.lh_peer_memory(peer, index, &mut free, &mut total) }
            })?;
            Ok(BackendDevice {
                handle: Handle(handle),
                index,
                kind: DeviceKind::DiscreteGpu,
                backend: "RPC".into(),
                index_in_backend: index,
                description: String::new(),
                pci_address: String::new(),
                memory_free: free as u64,
                memory_total: total as u64,
            })
        };
        (handles.take_while(|handle| !handle.is_null()).enumerate())
            .map(describe)
            .collect()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // SAFETY: it is live, and ours alone.
        (self.rpc.0).call(|_| unsafe { self.rpc.1.lh_peer_free(self.pointer.as_ptr()) });
    }
}

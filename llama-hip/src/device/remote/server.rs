//! Offering this machine's devices to another.

use std::convert::Infallible;
use std::env;
use std::net::{SocketAddrV4, TcpStream};
use std::path::PathBuf;

use super::address;
use super::handshake::ServerInfo;
use super::key::{Key, RpcAuth};
use super::listener::Listener;
use super::tensor_cache::TensorCache;
use crate::device::choice::Choice;
use crate::device::chooser::Chooser;
use crate::device::host::Host;
use crate::device::request::DeviceRequest;
use crate::device::self_test::Workload;
use crate::native::{Hooks, Native, Rpc};
use crate::{Backend, Cancel, Device, Error, Result};

const DEFAULT_CACHE_BYTES: u64 = 64 << 30;

/// Lends this machine's GPUs, or its CPU, to a model that [is loaded elsewhere](crate::ModelOptions::rpc).
///
/// A client must prove that it has [the key](RpcAuth), and can then run code on this machine. The
/// connection is not encrypted, so cross a network that you do not trust through SSH or WireGuard.
///
/// ```no_run
/// let server = llama_hip::RpcServer::new().memory_budget(20 << 30);
/// server.serve("127.0.0.1:50052", |address| println!("listening on {address}"))?;
/// # Ok::<(), llama_hip::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RpcServer {
    device: Device,
    backend: Backend,
    gpus: Vec<usize>,
    threads: Option<usize>,
    memory_budget: Option<u64>,
    cache_size: Option<u64>,
    auth: RpcAuth,
}

impl RpcServer {
    /// The best GPU that passes its self-test, or else the CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to prefer, require or avoid a GPU.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// Which back end drives the GPUs.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// Offers exactly these GPUs, by their [`index`](crate::Gpu::index).
    pub fn gpus(mut self, indices: impl IntoIterator<Item = usize>) -> Self {
        self.gpus = indices.into_iter().collect();
        self
    }

    /// The number of threads that compute on the CPU. The default is one for each physical core.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = Some(count);
        self
    }

    /// The most bytes that each device offers. The default is what it has free.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = Some(bytes);
        self
    }

    /// The most disk for tensors over 10 MiB, which a later load then need not send; 0 keeps none.
    /// The default is 64 GiB, under `rpc` in the cache's folder.
    pub fn cache_size(mut self, bytes: u64) -> Self {
        self.cache_size = Some(bytes);
        self
    }

    /// The key that clients need, or none. The default is this user's own.
    pub fn auth(mut self, auth: RpcAuth) -> Self {
        self.auth = auth;
        self
    }

    /// Serves one client after another, until it fails. `on_listening` gets the address, in which a
    /// port of 0 has become a free one.
    pub fn serve(
        &self,
        address: &str,
        on_listening: impl FnOnce(SocketAddrV4),
    ) -> Result<Infallible> {
        let native = Native::get()?;
        let (rpc, threads) = (
            Rpc::get(native)?,
            self.threads.unwrap_or_else(|| native.physical_cores()),
        );
        Error::check_range("threads", threads, 1..=Native::MAX_THREADS)?;
        let bound = address::resolve(address)?;
        let cannot_listen = |cause: &dyn std::fmt::Display| {
            Error::remote(
                address,
                &format!("it cannot listen: {cause}"),
                "choose another port or host",
            )
        };
        let key = self.auth.key()?;
        announce_access(bound, key.as_ref());

        let choice =
            Chooser::new(native, self.request(&Cancel::new()), Workload::common())?.best()?;
        announce(&choice, self.device);
        let gpus = choice.gpus().iter();
        let mut devices: Vec<_> = gpus
            .clone()
            .map(|gpu| gpu.backend_device().clone())
            .collect();
        if devices.is_empty() {
            devices.extend(
                native
                    .devices()
                    .next()
                    .transpose()
                    .map_err(Error::inference)?,
            );
        }
        let cache = self.cache()?;
        let folder = cache.as_ref().map(|cache| cache.folder.clone());
        let server = ServerInfo {
            version: rpc.version(),
            forbids_flash_attention: choice.forbids_flash_attention(),
        };
        let mut owner = Owner {
            listener: Listener::bind(bound, key, server).map_err(|error| cannot_listen(&error))?,
            on_listening: Some(on_listening),
            gpus: gpus
                .map(|gpu| gpu.memory_free().unwrap_or(u64::MAX))
                .collect(),
            host: Host::current(native)?,
            budget: self.memory_budget.unwrap_or(u64::MAX),
            cache,
        };
        let failure = rpc
            .serve(&devices, threads, folder.as_deref(), &mut owner)
            .err();
        Err(cannot_listen(
            &failure.map(|failure| failure.reason).unwrap_or_default(),
        ))
    }

    fn request<'a>(&'a self, cancel: &'a Cancel) -> DeviceRequest<'a> {
        DeviceRequest {
            device: self.device,
            backend: self.backend,
            named: &self.gpus,
            // Only the handshake can tell a client to do without it.
            needs_flash_attention: self.auth == RpcAuth::Off,
            ..DeviceRequest::new(cancel)
        }
    }

    fn cache(&self) -> Result<Option<TensorCache>> {
        let bound = self.cache_size.unwrap_or(DEFAULT_CACHE_BYTES);
        let root =
            ggml_hip_layout::cache::root(|name| env::var_os(name), env::home_dir().as_deref());
        let Some(folder): Option<PathBuf> = root.filter(|_| bound > 0).map(|root| root.join("rpc"))
        else {
            return Ok(None);
        };
        let cache = TensorCache { folder, bound };
        cache.open().map_err(|error| {
            let problem = format!("cannot use {}: {error}", cache.folder.display());
            Error::invalid(
                "the cache of tensors",
                problem,
                "set LLAMA_HIP_CACHE to another folder, or its size to 0",
            )
        })?;
        Ok(Some(cache))
    }
}

fn announce_access(address: SocketAddrV4, key: Option<&Key>) {
    let Some(Key { origin, .. }) = key else {
        return tracing::warn!(
            target: "llama_hip",
            "authentication is off, so anyone who can reach the port can run code on this machine\n\
             fix: leave out --no-auth, unless the client is one of llama.cpp's own programs"
        );
    };
    tracing::info!(target: "llama_hip", "clients need the key in {origin}");
    if !address.ip().is_loopback() {
        tracing::warn!(
            target: "llama_hip",
            "connections are not encrypted, so whoever can intercept one can read it or take it over\n\
             fix: on a network that you do not trust, listen on 127.0.0.1 behind an SSH tunnel, or on a WireGuard address"
        );
    }
}

fn announce(choice: &Choice, requested: Device) {
    match choice {
        Choice::Cpu(_) if requested == Device::Cpu => {
            tracing::info!(target: "llama_hip", "offering the CPU")
        }
        Choice::Cpu(reason) => tracing::warn!(target: "llama_hip", "offering the CPU: {reason}"),
        Choice::Gpus(gpus, _) => {
            (gpus.iter()).for_each(|gpu| tracing::info!(target: "llama_hip", "offering {} through {}", gpu.name(), gpu.backend()));
        }
    }
    if choice.forbids_flash_attention() {
        tracing::warn!(target: "llama_hip", "flash attention fails its check here, so clients will not use it");
    }
}

struct Owner<F> {
    listener: Listener,
    on_listening: Option<F>,
    /// What each had free at the start, by our stricter count. Empty where the CPU is offered.
    gpus: Vec<u64>,
    host: Host,
    budget: u64,
    cache: Option<TensorCache>,
}

impl<F: FnOnce(SocketAddrV4)> Hooks for Owner<F> {
    fn accept(&mut self) -> Option<TcpStream> {
        if let Some(report) = self.on_listening.take() {
            report(self.listener.address);
        }
        self.listener.accept()
    }

    fn offer(&mut self, index: usize, free: u64) -> u64 {
        let of_host = || self.host.room().unwrap_or(self.host.size());
        free.min(self.budget)
            .min(self.gpus.get(index).copied().unwrap_or_else(of_host))
    }

    fn store(&mut self, name: &str, bytes: &[u8]) {
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.store(name, bytes)) {
            tracing::warn!(target: "llama_hip", "a tensor could not be cached: {error}");
        }
    }

    fn is_intact(&mut self, name: &str, bytes: &[u8]) -> bool {
        (self.cache.as_ref()).is_some_and(|cache| cache.check(name, bytes))
    }
}

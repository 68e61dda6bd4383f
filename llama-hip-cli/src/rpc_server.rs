use anyhow::Result;
use llama_hip::Builder;
use llama_hip::{RpcAuth, RpcServer};

use crate::flags::{BackendName, DeviceName, size};

/// Lend this machine's GPUs, or its CPU, to a model that another loads with --rpc.
///
/// A client needs the key: that in LLAMA_HIP_RPC_KEY, or else the one in a file that is made at first
/// use. Connections are not encrypted, so cross a network that you do not trust through SSH or WireGuard.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 50052)]
    port: u16,

    /// Ask for no key, as llama.cpp's own programs need. Whoever reaches the port can then run code here.
    #[arg(long)]
    no_auth: bool,

    /// What to offer.
    #[arg(long, default_value = "auto", ignore_case = true)]
    device: DeviceName,

    /// What drives the GPU.
    #[arg(long, default_value = "auto", ignore_case = true)]
    backend: BackendName,

    /// The GPUs to offer, by their numbers in `llama-hip doctor` [default: the best one].
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    gpus: Vec<usize>,

    /// Threads that compute on the CPU [default: one for each core].
    #[arg(short, long, value_name = "N")]
    threads: Option<usize>,

    /// The most memory that each device offers, such as 20GiB [default: what is free].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_budget: Option<u64>,

    /// The most disk for tensors that a later load need not send again; 0 keeps none [default: 64GiB].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    cache_size: Option<u64>,
}

pub fn run(args: Args) -> Result<()> {
    let server = RpcServer::new()
        .device(args.device.into())
        .backend(args.backend.into())
        .gpus(args.gpus)
        .with(args.no_auth.then_some(RpcAuth::Off), RpcServer::auth)
        .with(args.threads, RpcServer::threads)
        .with(args.memory_budget, RpcServer::memory_budget)
        .with(args.cache_size, RpcServer::cache_size);
    let address = format!("{}:{}", args.host, args.port);
    match server.serve(&address, |address| tracing::info!("listening on {address}"))? {}
}

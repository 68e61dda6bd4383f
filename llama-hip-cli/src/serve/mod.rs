//! `llama-hip serve`: a front that speaks HTTP and computes nothing, and a worker process for each loaded model.

mod api;
mod blocking;
mod error;
mod flags;
mod fleet;
mod http;
mod memory;
mod metrics;
mod model_flags;
mod record;
mod roster;
mod routes;
mod status;
mod task;
mod wire;
pub mod worker;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use clap::ArgMatches;

pub use self::flags::Args;
use self::fleet::{Fleet, Limits};
pub use self::model_flags::WorkerArgs;
use self::roster::Roster;
use crate::log;
use crate::problem::Problem;

/// They only move text. The cores are for the models.
const ASYNC_THREADS: usize = 2;

pub fn run(args: Args, matches: &ArgMatches) -> Result<()> {
    memory::return_large_blocks();
    let roster = Roster::read(args, matches)?;
    let (host, port) = (roster.args.host.clone(), roster.args.port);
    let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).map_err(|error| {
        Problem::new(
            format!("cannot listen on {host} port {port}: {error}"),
            "choose another --port or --host",
        )
    })?;
    roster.fetch()?;

    let Roster { args, specs, .. } = roster;
    let policy = args.access.policy(&host, listener.local_addr()?.ip());
    let limits = Limits {
        total_memory: args.total_memory,
        max_loaded: args.max_loaded.map_or(usize::MAX, Into::into),
        hang_timeout: args.hang_timeout,
    };
    let fleet = Arc::new(Fleet::new(specs, limits)?);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(ASYNC_THREADS)
        .enable_all()
        .build()?;
    runtime
        .block_on(fleet.start())
        .map_err(|error| error.problem)?;
    let _log = log::Queued::start();
    let routes = routes::all(Arc::clone(&fleet), policy);
    http::serve(&runtime, listener, routes, fleet.stop())
}

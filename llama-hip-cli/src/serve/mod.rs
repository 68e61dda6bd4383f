//! `llama-hip serve`: the flags and the signals around `llama-hip-server`.

mod config_file;
mod flags;
mod model_flags;
mod model_list;

use std::net::TcpListener;
use std::time::Duration;

use anyhow::Result;
use clap::ArgMatches;
use llama_hip::Diagnostic;
use llama_hip_server::Server;
use tokio::sync::mpsc;

pub use self::flags::Args;
use self::model_list::ModelList;
use crate::usage_error::UsageError;
use crate::{interrupt, log, overwrite};

/// They only move text. The cores are for the models.
const ASYNC_THREADS: usize = 2;
/// When the program ends after it was told to, even if some work has not stopped. Docker kills after ten seconds.
const DEADLINE: Duration = Duration::from_secs(9);

pub fn run(mut args: Args, matches: &ArgMatches) -> Result<()> {
    return_large_blocks();
    let models = ModelList::read(&mut args, matches)?;
    let config = (args.server_config())
        .worker_args(["worker"].into_iter().chain(log::flag()))
        .worker_log(|line| log::write(format!("{line}\n").as_bytes()));
    let config = models.add_to(config)?;
    let (access, host, port) = (args.access().map_err(UsageError)?, &args.host, args.port);
    let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).map_err(|error| {
        Diagnostic::new(
            format!("cannot listen on {host} port {port}: {error}"),
            "choose another --port or --host",
        )
    })?;
    models.fetch()?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() && args.api_key.is_none() {
        let cause = format!("anyone who can reach {host} can use the model");
        tracing::warn!("{}", Diagnostic::new(cause, "set --api-key"));
    }

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(ASYNC_THREADS)
        .enable_all()
        .build()?;
    let _context = runtime.enter();
    let config = config.access(access.listening_on(host, address.ip()));
    let server = runtime.block_on(Server::start(config))?;
    let _log = log::Queued::start();
    serve_until_signalled(server, listener)
}

/// `llama-hip worker`, as the server starts it.
pub fn run_worker() -> Result<()> {
    overwrite::explain_lost_pages();
    Err(llama_hip::worker::run().into())
}

/// Until Ctrl-C or SIGTERM.
fn serve_until_signalled(server: Server, listener: TcpListener) -> Result<()> {
    let (stop, mut signals) = mpsc::unbounded_channel();
    let stop = move || _ = stop.send(());
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, stop) = (signal(SignalKind::terminate())?, stop.clone());
        tokio::spawn(async move { terminate.recv().await.map(|()| stop()) });
    }
    let shutdown = async {
        signals.recv().await;
        tracing::info!("stopping");
        // Not a task: the runtime's end waits for its blocking work.
        let _ = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(DEADLINE);
            tracing::warn!("some work has not stopped after {DEADLINE:?}, and is cut off");
            interrupt::end_now();
        });
    };
    listener.set_nonblocking(true)?;
    let (address, listener) = (
        listener.local_addr()?,
        tokio::net::TcpListener::from_std(listener)?,
    );
    interrupt::stopping(stop, || {
        match address.ip().is_unspecified() {
            true => tracing::info!("chat at http://localhost:{}/", address.port()),
            false => tracing::info!("chat at http://{address}/"),
        }
        tracing::info!("listening on http://{address}/v1");
        tokio::runtime::Handle::current().block_on(server.serve(listener, shutdown));
    });
    Ok(())
}

/// Has large blocks go back to the system when they are freed. Otherwise glibc keeps them, apart for
/// each thread, and the server holds several times its stated limits.
fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "it has no safe wrapper")]
    // SAFETY: it takes no pointer, and is called before the server starts its threads.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

//! The process that runs one model. It lives as long as its connection to the supervisor.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::heartbeat::Heartbeat;
use super::loaded::Loaded;
use super::reporter::{Reporter, Uplink};
use super::{admission, direct, dry_run, generation, inspection, pooling};
use crate::worker::blocking::blocking;
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::error::RequestError;
use crate::worker::report::Report;
use crate::worker::request::Request;
use crate::worker::wire::{Frame, Handshake, Notice, WORKER_VARIABLE, send_all};
use crate::{Cancel, Diagnostic};

static HAS_CHECKED: AtomicBool = AtomicBool::new(false);

/// If this process was started as a worker, runs its model and never returns.
///
/// A worker is your own program, started again with no arguments. So call this at the start of `main`,
/// before anything that a second copy must not do, such as opening a window. Set `tracing` up before it if the
/// worker is to log; what it writes to standard error goes to the program's log.
pub fn run_if_worker() {
    HAS_CHECKED.store(true, Ordering::Relaxed);
    if std::env::var_os(WORKER_VARIABLE).is_some() {
        // On a thread of its own, since an async `main` cannot start another runtime.
        if let Ok(problem) = std::thread::spawn(run).join() {
            let _ = writeln!(io::stderr(), "error: {problem}");
        }
        ggml_hip_sys::end_process(1);
    }
}

/// Whether this program would run as a worker if it were started as one.
pub(in crate::worker) fn can_be_worker() -> bool {
    HAS_CHECKED.load(Ordering::Relaxed)
}

/// Returns only if it cannot begin.
pub fn run() -> Diagnostic {
    // The closed connection ends a worker that still runs. This ends one that is stuck.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let handshake = serde_json::from_reader::<_, Handshake>(io::stdin().lock()).ok();
    let Some(handshake) = handshake.filter(|it| it.version == env!("CARGO_PKG_VERSION")) else {
        return Diagnostic::new(
            "this version of the program did not start this worker",
            "restart the program",
        );
    };
    if let Some(folder) = (handshake.config.direct.as_ref()).and_then(|it| it.current.as_ref()) {
        // If it is gone, so is any model that is named from it, and the load says so.
        let _ = std::env::set_current_dir(&folder.0);
    }
    match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    {
        Ok(runtime) => {
            let _ = runtime.block_on(serve(handshake));
            ggml_hip_sys::end_process(1)
        }
        Err(error) => crate::Error::no_thread(error).into(),
    }
}

async fn serve(handshake: Handshake) -> io::Result<Infallible> {
    let (from, mut to) = TcpStream::connect((Ipv4Addr::LOCALHOST, handshake.port))
        .await?
        .into_split();
    to.as_ref().set_nodelay(true)?;
    to.write_all(&handshake.secret).await?;
    let (frames, queue) = mpsc::unbounded_channel();
    tokio::spawn(send_all(queue, to));
    let (uplink, mut from) = (Uplink(frames), BufReader::new(from));
    let heartbeat = Arc::new(Heartbeat::new(uplink.clone()));
    tokio::spawn(Arc::clone(&heartbeat).beat());

    let watched = Arc::clone(&heartbeat);
    let loaded = tokio::select! {
        loaded = blocking(move || Ok(load(&handshake.config, &handshake.limits, watched))) => loaded,
        // No request comes before the model is ready.
        _ = Frame::read(&mut from) => return Err(io::ErrorKind::UnexpectedEof.into()),
    };
    match loaded.unwrap_or_else(|error| Err(Notice::Broken(error))) {
        Ok(loaded) => {
            uplink.notify(&Notice::Ready(loaded.info().into(), heartbeat.memory()));
            take_requests(from, &uplink, Arc::new(loaded)).await
        }
        Err(notice) => {
            uplink.notify(&notice);
            loop {
                Frame::read(&mut from).await?;
            }
        }
    }
}

/// Gives the model, or else the worker's last word.
fn load(
    config: &WorkerConfig,
    limits: &LoadLimits,
    heartbeat: Arc<Heartbeat>,
) -> Result<Loaded, Notice> {
    match &limits.dry_run {
        None => Loaded::new(config, limits, heartbeat).map_err(Notice::Broken),
        Some(dry_run) => Err(dry_run::check(config, limits, dry_run, heartbeat)
            .map_or_else(Notice::Broken, |()| Notice::Loadable)),
    }
}

async fn take_requests(
    mut from: impl AsyncRead + Unpin,
    uplink: &Uplink,
    loaded: Arc<Loaded>,
) -> io::Result<Infallible> {
    let mut requests = HashMap::<u64, (AbortHandle, Cancel)>::new();
    loop {
        let Frame {
            id,
            is_last,
            payload,
        } = Frame::read(&mut from).await?;
        requests.retain(|_, (request, _)| !request.is_finished());
        if payload.is_empty() {
            if let Some((request, cancel)) = requests.get(&id) {
                cancel.cancel();
                is_last.then(|| request.abort());
            }
            continue;
        }
        let (reporter, loaded, cancel) = (uplink.reporter(id), Arc::clone(&loaded), Cancel::new());
        let flag = cancel.clone();
        let request = tokio::spawn(async move {
            if loaded.is_direct {
                let last = direct::perform(&loaded, payload, flag, &reporter).await;
                reporter.finish(last, loaded.engine.check_health());
            } else {
                let last = perform(&loaded, payload, &reporter).await;
                reporter.finish(last, loaded.engine.check_health());
            }
        });
        requests.insert(id, (request.abort_handle(), cancel));
    }
}

/// Gives the last report. Dropping the future stops the work.
async fn perform(
    loaded: &Arc<Loaded>,
    payload: Bytes,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    let (request, permit) = admission::admit(loaded, payload).await?;
    match request {
        Request::Generate(generation) => {
            generation::generate(loaded, *generation, permit, reporter).await
        }
        Request::Embed(embedding) => pooling::embed(loaded, embedding, permit, reporter).await,
        Request::Rerank(reranking) => pooling::rerank(loaded, reranking, permit, reporter).await,
        Request::CountTokens(chat) => {
            (permit.run(loaded, |loaded, cancel| {
                inspection::count_tokens(loaded, *chat, cancel)
            }))
            .await
        }
        Request::Inspect(inspection) => {
            let inspect = |loaded: &_, cancel: &_| inspection::inspect(loaded, inspection, cancel);
            permit.run(loaded, inspect).await.map(Report::Inspected)
        }
    }
}

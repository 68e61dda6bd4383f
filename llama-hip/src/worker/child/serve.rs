//! The process that runs one model. It lives as long as its connection to the supervisor.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::heartbeat::Heartbeat;
use super::loaded::Loaded;
use super::reporter::{Reporter, Uplink};
use super::{admission, dry_run, generation, inspection, pooling};
use crate::Diagnostic;
use crate::worker::blocking::blocking;
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::error::RequestError;
use crate::worker::report::Report;
use crate::worker::request::Request;
use crate::worker::wire::{Frame, Handshake, Notice, WORKER_VARIABLE, send_all};

/// If this process was started to run a model, does that and never returns. Call it first in `main`,
/// outside any async runtime, and after setting up `tracing` if the worker is to log.
pub fn run_if_worker() {
    if std::env::var_os(WORKER_VARIABLE).is_some() {
        let _ = writeln!(io::stderr(), "error: {}", run());
        ggml_hip_sys::end_process(1);
    }
}

/// Returns only if it cannot begin.
pub fn run() -> Diagnostic {
    // The closed connection ends a worker that still runs. This ends one that is stuck.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let handshake = serde_json::from_reader::<_, Handshake>(io::stdin().lock()).ok();
    let Some(handshake) = handshake.filter(|it| it.version == env!("CARGO_PKG_VERSION")) else {
        return Diagnostic::new(
            "this version of the server did not start this worker",
            "restart the server",
        );
    };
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
    let (uplink, heartbeat, mut from) = (
        Uplink(frames),
        Arc::new(Heartbeat::default()),
        BufReader::new(from),
    );
    tokio::spawn(Arc::clone(&heartbeat).beat(uplink.clone()));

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
    let mut requests = HashMap::<u64, AbortHandle>::new();
    loop {
        let Frame { id, payload, .. } = Frame::read(&mut from).await?;
        requests.retain(|_, request| !request.is_finished());
        if payload.is_empty() {
            requests.remove(&id).inspect(|request| request.abort());
            continue;
        }
        let (reporter, loaded) = (uplink.reporter(id), Arc::clone(&loaded));
        let request = tokio::spawn(async move {
            let last = perform(&loaded, payload, &reporter).await;
            reporter.finish(last, loaded.engine.check_health());
        });
        requests.insert(id, request.abort_handle());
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

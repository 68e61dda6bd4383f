//! Accepts connections, bounds what each may cost, and shuts down.
//!
//! `axum::serve` has no limit on connections or on the wait for headers, so hyper is driven here.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{sleep, timeout};

use super::client::Client;
use super::response;
use super::socket::Socket;
use crate::interrupt;

/// Under the usual limit of 1,024 open files. More wait in the system's backlog.
const MAX_CONNECTIONS: usize = 960;
/// When that many are open, one whose client has kept us waiting this long is closed for the next.
const CROWDED_TIME: Duration = Duration::from_secs(1);
/// How long a client may take nothing of its answer.
const WRITE_TIME: Duration = Duration::from_secs(60);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// This also closes an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// How long running answers get to finish. Docker kills after ten seconds.
const GRACE: Duration = Duration::from_secs(5);
/// How long a client gets to take its last bytes.
const LINGER: Duration = Duration::from_secs(2);
/// When the program ends, even if some work has not stopped.
const DEADLINE: Duration = Duration::from_secs(9);

/// Serves until Ctrl-C or SIGTERM. `abandon` ends the answers that outlast the grace.
pub fn serve(
    runtime: &Runtime,
    listener: std::net::TcpListener,
    routes: Router,
    abandon: impl Future<Output = ()>,
) -> Result<()> {
    let _context = runtime.enter();
    let (stop, stopping) = watch::channel(false);
    let stop = move || _ = stop.send(true);
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, stop) = (signal(SignalKind::terminate())?, stop.clone());
        runtime.spawn(async move { terminate.recv().await.map(|()| stop()) });
    }
    listener.set_nonblocking(true)?;
    let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
    interrupt::stopping(stop, || {
        tracing::info!("listening on http://{address}/v1");
        runtime.block_on(async {
            let mut open = accept(listener, routes, stopping).await;
            tracing::info!("stopping");
            // Not a task: the runtime's end waits for its blocking work.
            let _ = std::thread::Builder::new().spawn(|| {
                std::thread::sleep(DEADLINE);
                tracing::warn!("some work has not stopped after {DEADLINE:?}, and is cut off");
                interrupt::end_now();
            });
            drain(&mut open, GRACE).await;
            abandon.await;
            drain(&mut open, LINGER).await;
        });
    });
    Ok(())
}

/// Gives the connections that are still open when it is told to stop.
async fn accept(
    listener: TcpListener,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) -> JoinSet<()> {
    let (mut open, mut clients) = (JoinSet::new(), HashMap::new());
    loop {
        if clients.len() >= MAX_CONNECTIONS {
            close_slowest(&mut clients);
        }
        let has_room = clients.len() < MAX_CONNECTIONS;
        tokio::select! {
            biased;
            _ = stopping.changed() => return open,
            Some(ended) = open.join_next_with_id() => {
                clients.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            () = sleep(CROWDED_TIME / 10), if !has_room => {}
            accepted = listener.accept(), if has_room => match accepted {
                Ok((stream, _)) => {
                    let client = Client::new();
                    let socket = Socket::new(stream, client.clone(), WRITE_TIME);
                    let task = open.spawn(converse(socket, client.clone(), routes.clone(), stopping.clone()));
                    clients.insert(task.id(), (client, task));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(200)).await;
                }
            },
        }
    }
}

/// So that clients that neither send nor read cannot keep the others, and `/health`, out.
fn close_slowest(clients: &mut HashMap<Id, (Client, AbortHandle)>) {
    let awaited = clients
        .iter()
        .filter_map(|(&id, (client, _))| Some((client.awaited_since()?, id)));
    if let Some((since, id)) = awaited.min_by_key(|&(since, _)| since)
        && since.elapsed() >= CROWDED_TIME
        && let Some((_, task)) = clients.remove(&id)
    {
        tracing::debug!("{MAX_CONNECTIONS} connections are open, so the slowest is closed");
        task.abort();
    }
}

async fn drain(open: &mut JoinSet<()>, limit: Duration) {
    let _ = timeout(limit, async { while open.join_next().await.is_some() {} }).await;
}

async fn converse(
    mut socket: Socket,
    client: Client,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        let guard = client.begin_request();
        request.extensions_mut().insert(guard.clone());
        let answering = routes.call(request);
        async move { Ok::<_, Infallible>(response::guarded(answering.await?, guard).await) }
    });
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(&mut socket), service)
        );
        tokio::select! {
            _ = connection.as_mut() => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
                return;
            }
        }
    }
    // Closing on an unread body resets the connection, and the client never sees why it was refused.
    let _ = socket.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
}

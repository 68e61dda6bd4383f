//! Accepts connections, bounds what each may cost, and shuts down.
//!
//! `axum::serve` has no limit on connections or on the wait for headers, so hyper is driven here.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{sleep, timeout};

use super::client::Client;
use super::socket::Socket;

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
/// Serves until `shutdown`. `abandon` ends the answers that outlast the grace.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    shutdown: impl Future<Output = ()>,
    abandon: impl Future<Output = ()>,
) {
    let (stop, stopping) = watch::channel(false);
    let stopped = async {
        shutdown.await;
        stop.send_replace(true);
    };
    let (mut open, ()) = tokio::join!(accept(listener, routes, stopping), stopped);
    drain(&mut open, GRACE).await;
    abandon.await;
    drain(&mut open, LINGER).await;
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
                    let task = open.spawn(serve_connection(socket, client.clone(), routes.clone(), stopping.clone()));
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

async fn serve_connection(
    mut socket: Socket,
    client: Client,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(client.clone());
        routes.call(request)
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

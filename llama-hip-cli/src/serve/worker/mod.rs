//! The process that runs one model. It lives as long as its connection to the server.

mod admission;
mod dry_run;
mod embedding_queue;
mod generator;
mod history;
mod inspection;
mod line;
mod loaded;
mod measuring;
mod options;
mod pulse;
mod replies;
mod texts;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, bail};
use axum::body::Bytes;
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use self::line::{Line, Reporter};
use self::loaded::Loaded;
use self::pulse::Pulse;
use super::blocking::blocking;
use super::error::ApiError;
use super::model_flags::WorkerArgs;
use super::task::{Report, Task};
use super::wire::{Briefing, Frame, Notice, Room, send_all};
use crate::problem::Problem;
use crate::{interrupt, overwrite};

pub fn run(args: WorkerArgs) -> Result<()> {
    // The closed connection ends a worker that still runs. This ends one that is stuck.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    overwrite::explain_lost_pages();
    let briefing = serde_json::from_reader::<_, Briefing>(std::io::stdin().lock());
    let Some(briefing) = briefing
        .ok()
        .filter(|briefing| briefing.version == env!("CARGO_PKG_VERSION"))
    else {
        bail!(Problem::new(
            "this version of `llama-hip serve` did not start this worker",
            "restart the server"
        ));
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let _ = runtime.block_on(serve(args, briefing));
    interrupt::end_now()
}

async fn serve(args: WorkerArgs, briefing: Briefing) -> Result<Infallible> {
    let (from, mut to) = TcpStream::connect((Ipv4Addr::LOCALHOST, briefing.port))
        .await?
        .into_split();
    to.as_ref().set_nodelay(true)?;
    to.write_all(&briefing.secret).await?;
    let (frames, queue) = mpsc::unbounded_channel();
    tokio::spawn(send_all(queue, to));
    let (line, pulse, mut from) = (
        Line(frames),
        Arc::new(Pulse::default()),
        BufReader::new(from),
    );
    tokio::spawn(Arc::clone(&pulse).beat(line.clone()));

    let watched = Arc::clone(&pulse);
    let loaded = tokio::select! {
        loaded = blocking(move || Ok(load(args, &briefing.room, watched))) => loaded,
        // No task comes before the model is ready.
        _ = Frame::read(&mut from) => bail!("the server has gone"),
    };
    match loaded.unwrap_or_else(|error| Err(Notice::Broken(error))) {
        Ok(loaded) => {
            line.notify(&Notice::Ready(loaded.card(), pulse.memory()));
            take_tasks(from, &line, Arc::new(loaded)).await
        }
        Err(notice) => {
            line.notify(&notice);
            loop {
                Frame::read(&mut from).await?;
            }
        }
    }
}

/// Gives the model, or else the worker's last word.
fn load(args: WorkerArgs, room: &Room, pulse: Arc<Pulse>) -> Result<Loaded, Notice> {
    match &room.dry_run {
        None => Loaded::new(args, room, pulse).map_err(Notice::Broken),
        Some(dry_run) => Err(dry_run::check(args, room, dry_run, pulse)
            .map_or_else(Notice::Broken, |()| Notice::Loadable)),
    }
}

async fn take_tasks(
    mut from: impl AsyncRead + Unpin,
    line: &Line,
    loaded: Arc<Loaded>,
) -> Result<Infallible> {
    let mut tasks = HashMap::<u64, AbortHandle>::new();
    loop {
        let Frame { id, payload, .. } = Frame::read(&mut from).await?;
        tasks.retain(|_, task| !task.is_finished());
        if payload.is_empty() {
            tasks.remove(&id).inspect(|task| task.abort());
            continue;
        }
        let (reporter, loaded) = (line.reporter(id), Arc::clone(&loaded));
        let task = tokio::spawn(async move {
            let last = perform(&loaded, payload, &reporter).await;
            reporter.finish(last, loaded.generator.check_health());
        });
        tasks.insert(id, task.abort_handle());
    }
}

/// Gives the last report. Dropping the future stops the work.
async fn perform(
    loaded: &Arc<Loaded>,
    payload: Bytes,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    let (task, turn) = admission::admit(loaded, payload).await?;
    match task {
        Task::Generate(generation) => replies::generate(loaded, *generation, turn, reporter).await,
        Task::Embed(embedding) => measuring::embed(loaded, embedding, turn, reporter).await,
        Task::Rerank(reranking) => measuring::rerank(loaded, reranking, turn, reporter).await,
        Task::Count(chat) => {
            (turn.run(loaded, |loaded, cancel| {
                measuring::count(loaded, chat, cancel)
            }))
            .await
        }
        Task::Inspect(inspection) => {
            let inspect = |loaded: &_, cancel: &_| inspection::inspect(loaded, inspection, cancel);
            turn.run(loaded, inspect).await.map(Report::Inspected)
        }
    }
}

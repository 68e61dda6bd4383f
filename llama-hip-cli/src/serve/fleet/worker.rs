//! The server's end of a worker: waits for its model, and then passes its reports on until it fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;

use super::link::Link;
use super::process::Process;
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::wire::{Frame, NOTICE, Notice, Room, send_all};

pub struct Worker {
    process: Process,
    from: BufReader<OwnedReadHalf>,
    patience: Duration,
}

enum Heard {
    Notice(Notice),
    Report(Frame),
}

impl Worker {
    pub async fn load(
        process: Process,
        room: Room,
        patience: Duration,
    ) -> Result<(Self, Arc<Link>), ApiError> {
        let (mut worker, frames) = Self::connect(process, room, patience).await?;
        let ready = |notice| match notice {
            Notice::Ready(card, memory) => Some((card, memory)),
            _ => None,
        };
        let (card, memory) = worker.wait_for(ready).await?;
        let link = Link::new(worker.process.id(), card, memory, frames);
        Ok((worker, Arc::new(link)))
    }

    /// For a `room` that asks for one. The process has ended when this returns.
    pub async fn dry_run(process: Process, room: Room, patience: Duration) -> Result<(), ApiError> {
        let (mut worker, _frames) = Self::connect(process, room, patience).await?;
        let loadable = |notice| matches!(notice, Notice::Loadable).then_some(());
        worker.wait_for(loadable).await?;
        worker.end().await;
        Ok(())
    }

    async fn connect(
        mut process: Process,
        room: Room,
        patience: Duration,
    ) -> Result<(Self, UnboundedSender<Frame>), ApiError> {
        let (from, to) = match timeout(patience, process.connect(room)).await {
            Ok(Ok(socket)) => socket.into_split(),
            Ok(Err(_)) => return Err(ApiError::crashed(process.inquest().await)),
            Err(_) => return Err(hung(patience)),
        };
        let (frames, queue) = mpsc::unbounded_channel();
        tokio::spawn(send_all(queue, to));
        let worker = Self {
            process,
            from: BufReader::new(from),
            patience,
        };
        Ok((worker, frames))
    }

    /// Ends the process if it fails first.
    async fn wait_for<T>(&mut self, wanted: fn(Notice) -> Option<T>) -> Result<T, ApiError> {
        loop {
            match self.hear().await {
                Ok(Heard::Notice(notice)) => match wanted(notice) {
                    Some(found) => return Ok(found),
                    None => continue,
                },
                Ok(Heard::Report(_)) => {}
                Err(error) => {
                    self.end().await;
                    return Err(error);
                }
            }
        }
    }

    pub async fn relay(&mut self, link: &Link) -> Result<Infallible, ApiError> {
        loop {
            match self.hear().await? {
                Heard::Report(frame) => link.deliver(frame),
                Heard::Notice(Notice::Pulse(memory)) => link.set_memory(memory),
                Heard::Notice(_) => {}
            }
        }
    }

    pub async fn end(&mut self) {
        self.process.end().await;
    }

    async fn hear(&mut self) -> Result<Heard, ApiError> {
        let frame = timeout(self.patience, Frame::read(&mut self.from))
            .await
            .map_err(|_| hung(self.patience))?;
        let notice = match frame {
            Ok(frame) if frame.id != NOTICE => return Ok(Heard::Report(frame)),
            frame => frame
                .ok()
                .and_then(|frame| serde_json::from_slice(&frame.payload).ok()),
        };
        match notice {
            Some(Notice::Broken(error)) => Err(error),
            Some(notice) => Ok(Heard::Notice(notice)),
            None => Err(ApiError::crashed(self.process.inquest().await)),
        }
    }
}

fn hung(patience: Duration) -> ApiError {
    ApiError::crashed(Problem::new(
        format!("the model made no progress for {patience:?}, and its process was ended"),
        "ask again, as it restarts; check any --rpc server, and on a slow machine raise --hang-timeout",
    ))
}

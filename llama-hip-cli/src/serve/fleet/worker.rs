//! The server's end of a worker: waits for its model, and then passes its reports on until it fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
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
        mut process: Process,
        room: Room,
        patience: Duration,
    ) -> Result<(Self, Arc<Link>), ApiError> {
        let (from, to) = match timeout(patience, process.connect(room)).await {
            Ok(Ok(socket)) => socket.into_split(),
            Ok(Err(_)) => return Err(ApiError::crashed(process.inquest().await)),
            Err(_) => return Err(hung(patience)),
        };
        let (frames, queue) = mpsc::unbounded_channel();
        tokio::spawn(send_all(queue, to));
        let mut worker = Self {
            process,
            from: BufReader::new(from),
            patience,
        };
        loop {
            match worker.hear().await {
                Ok(Heard::Notice(Notice::Ready(card, memory))) => {
                    let link = Link::new(worker.process.id(), card, memory, frames);
                    return Ok((worker, Arc::new(link)));
                }
                Ok(_) => {}
                Err(error) => {
                    worker.end().await;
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

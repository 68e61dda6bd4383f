//! Starts a worker, waits for its model, and then passes its reports on until it fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::timeout;

use super::handle::WorkerHandle;
use super::process::{Process, WorkerCommand};
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::error::{ErrorKind, RequestError};
use crate::worker::wire::{Frame, NOTICE, Notice, send_all};
use crate::{Diagnostic, FetchProgress};

pub struct Supervisor {
    process: Process,
    from: BufReader<OwnedReadHalf>,
    hang_timeout: Duration,
}

enum Received {
    Notice(Notice),
    Report(Frame),
}

/// One start of a worker.
pub struct Launch<'a> {
    pub command: &'a WorkerCommand,
    pub config: &'a WorkerConfig,
    pub limits: LoadLimits,
    /// What opens each line of its log.
    pub label: String,
    /// How long it may have work and make no progress.
    pub hang_timeout: Duration,
}

impl Supervisor {
    pub async fn load(launch: Launch<'_>) -> Result<(Self, Arc<WorkerHandle>), RequestError> {
        Self::load_reporting(launch, |_| {}).await
    }

    pub(crate) async fn load_reporting(
        launch: Launch<'_>,
        report: impl Fn(FetchProgress<'_>),
    ) -> Result<(Self, Arc<WorkerHandle>), RequestError> {
        let (mut worker, frames) = Self::connect(launch).await?;
        let ready = |notice| match notice {
            Notice::Ready(info, memory) => Some((*info, memory)),
            Notice::Progress(stage, name, done, total) => {
                report(FetchProgress::new(stage, &name, done, total));
                None
            }
            _ => None,
        };
        let (info, memory) = worker.wait_for(ready).await?;
        let handle = WorkerHandle::new(worker.process.id(), info, memory, frames);
        Ok((worker, Arc::new(handle)))
    }

    /// For limits that ask for one. The process has ended when this returns.
    pub async fn dry_run(launch: Launch<'_>) -> Result<(), RequestError> {
        let (mut worker, _frames) = Self::connect(launch).await?;
        let loadable = |notice| matches!(notice, Notice::Loadable).then_some(());
        worker.wait_for(loadable).await?;
        worker.end().await;
        Ok(())
    }

    async fn connect(launch: Launch<'_>) -> Result<(Self, UnboundedSender<Frame>), RequestError> {
        let Launch {
            command,
            config,
            limits,
            label,
            hang_timeout,
        } = launch;
        let mut process = Process::start(command, label).map_err(|error| {
            let cause = format!("cannot start {}: {error}", command.program.display());
            let fix = "put the program back, or restart it";
            RequestError::unavailable(Diagnostic::new(cause, fix).with_source(error))
        })?;
        let (from, to) = match timeout(hang_timeout, process.connect(config, limits)).await {
            Ok(Ok(socket)) => socket.into_split(),
            Ok(Err(_)) => {
                return Err(RequestError::new(
                    ErrorKind::Crashed,
                    process.exit_diagnostic().await,
                ));
            }
            Err(_) => return Err(hung(hang_timeout)),
        };
        let (frames, queue) = mpsc::unbounded_channel();
        tokio::spawn(send_all(queue, to));
        let worker = Self {
            process,
            from: BufReader::new(from),
            hang_timeout,
        };
        Ok((worker, frames))
    }

    /// Ends the process if it fails first.
    async fn wait_for<T>(
        &mut self,
        wanted: impl Fn(Notice) -> Option<T>,
    ) -> Result<T, RequestError> {
        loop {
            match self.receive().await {
                Ok(Received::Notice(notice)) => match wanted(notice) {
                    Some(found) => return Ok(found),
                    None => continue,
                },
                Ok(Received::Report(_)) => {}
                Err(error) => {
                    self.end().await;
                    return Err(error);
                }
            }
        }
    }

    pub async fn relay(&mut self, handle: &WorkerHandle) -> Result<Infallible, RequestError> {
        loop {
            match self.receive().await? {
                Received::Report(frame) => handle.deliver(frame),
                Received::Notice(Notice::Heartbeat(memory)) => handle.set_memory(memory),
                Received::Notice(_) => {}
            }
        }
    }

    pub async fn end(&mut self) {
        self.process.end().await;
    }

    async fn receive(&mut self) -> Result<Received, RequestError> {
        let frame = timeout(self.hang_timeout, Frame::read(&mut self.from))
            .await
            .map_err(|_| hung(self.hang_timeout))?;
        let notice = match frame {
            Ok(frame) if frame.id != NOTICE => return Ok(Received::Report(frame)),
            frame => frame
                .ok()
                .and_then(|frame| serde_json::from_slice(&frame.payload).ok()),
        };
        match notice {
            Some(Notice::Broken(error)) => Err(error),
            Some(notice) => Ok(Received::Notice(notice)),
            None => Err(RequestError::new(
                ErrorKind::Crashed,
                self.process.exit_diagnostic().await,
            )),
        }
    }
}

fn hung(hang_timeout: Duration) -> RequestError {
    RequestError::new(
        ErrorKind::Hung,
        Diagnostic::new(
            format!("the model made no progress for {hang_timeout:?}, and its process was ended"),
            "ask again, as it restarts",
        ),
    )
}

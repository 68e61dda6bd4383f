//! Starts a worker whenever one is needed and none runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock::lock;
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::error::RequestError;
use crate::worker::supervisor::{Launch, Supervisor, WorkerCommand, WorkerHandle};
use crate::{Cancel, Error};

pub(super) struct Restarter {
    command: WorkerCommand,
    config: WorkerConfig,
    hang_timeout: Duration,
    current: Mutex<Option<Arc<WorkerHandle>>>,
    /// Held for a whole start. It has the failure of the last one.
    starting: tokio::sync::Mutex<Option<RequestError>>,
    /// How many have ended.
    starts: Mutex<u64>,
    shutdown: Cancel,
}

impl Restarter {
    pub(super) fn new(command: WorkerCommand, config: WorkerConfig) -> Self {
        Self {
            command,
            hang_timeout: config.engine.hang_timeout,
            config,
            current: Mutex::default(),
            starting: tokio::sync::Mutex::default(),
            starts: Mutex::default(),
            shutdown: Cancel::new(),
        }
    }

    pub(super) fn running(&self) -> Option<Arc<WorkerHandle>> {
        lock(&self.current)
            .clone()
            .filter(|worker| worker.is_open())
    }

    /// All who wait for one start share its outcome.
    pub(super) async fn worker(&self) -> Result<Arc<WorkerHandle>, RequestError> {
        let before = *lock(&self.starts);
        let mut failure = self.starting.lock().await;
        if let Some(worker) = self.running() {
            return Ok(worker);
        }
        if let Some(failure) = failure.clone().filter(|_| *lock(&self.starts) != before) {
            return Err(failure);
        }
        // The old one's memory must be free before the new one plans.
        self.until_gone().await;
        let started = self.start().await;
        *lock(&self.starts) += 1;
        *failure = started.as_ref().err().cloned();
        started
    }

    async fn start(&self) -> Result<Arc<WorkerHandle>, RequestError> {
        let launch = Launch {
            command: &self.command,
            config: &self.config,
            limits: LoadLimits::default(),
            label: String::new(),
            hang_timeout: self.hang_timeout,
        };
        let loading = Supervisor::load_reporting(launch, |it| _ = self.config.model.report(it));
        let (mut supervisor, worker) = loading.await?;
        let (watched, shutdown) = (Arc::clone(&worker), self.shutdown.clone());
        tokio::spawn(async move {
            let ending = tokio::select! {
                Err(error) = supervisor.relay(&watched) => error,
                () = shutdown.cancelled() => RequestError::unavailable(Error::Unloaded),
            };
            watched.close();
            supervisor.end().await;
            watched.end(ending);
        });
        *lock(&self.current) = Some(Arc::clone(&worker));
        Ok(worker)
    }

    async fn until_gone(&self) {
        let current = lock(&self.current).clone();
        if let Some(worker) = current {
            worker.gone().await;
        }
    }

    /// Ends the worker, and makes [`finished`](Self::finished) ready.
    pub(super) fn shut_down(&self) {
        self.shutdown.cancel();
    }

    pub(super) fn is_shut_down(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    pub(super) async fn finished(&self) {
        self.shutdown.cancelled().await;
        self.until_gone().await;
    }
}

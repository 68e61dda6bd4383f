//! Loads models when they are asked for, makes room for them, and notes how their workers end.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use llama_hip::Diagnostic;
use llama_hip::worker::{
    DryRun, ErrorKind, Launch, LoadLimits, RequestError, Submission, Supervisor, WorkerCommand,
    WorkerHandle,
};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::eviction::{self, Conflict, Resident};
use super::model::{ManagedModel, lock};
use crate::config::Config;
use crate::error::ApiError;
use crate::memory::OUTPUT;

/// A worker that lived this long ends a series of failures: the first if it answered, or else the second.
const STEADY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

pub struct Scheduler {
    models: std::sync::Mutex<Vec<Arc<ManagedModel>>>,
    /// Whether models may come later.
    is_live: bool,
    total_memory: Option<u64>,
    max_loaded: usize,
    hang_timeout: Duration,
    command: WorkerCommand,
    /// One load at a time, in order, so that each sees the memory that the last one took.
    loading: Mutex<()>,
    is_stopping: watch::Sender<bool>,
}

type Gate = OwnedMutexGuard<()>;

impl Scheduler {
    pub fn new(config: &Config) -> Result<Self, Diagnostic> {
        let program = std::env::current_exe().map_err(|error| {
            let cause = format!("cannot find this program's file: {error}");
            Diagnostic::new(cause, "on Linux, mount /proc").with_source(error)
        })?;
        Ok(Self {
            models: Vec::new().into(),
            is_live: config.discover.is_some(),
            total_memory: config.total_memory,
            max_loaded: config.max_loaded,
            hang_timeout: config.hang_timeout,
            command: WorkerCommand {
                program,
                args: config.worker_args.clone(),
                log: config.worker_log,
            },
            loading: Mutex::default(),
            is_stopping: watch::Sender::new(false),
        })
    }

    /// With any that is retired, and still holds memory.
    pub(super) fn models(&self) -> MutexGuard<'_, Vec<Arc<ManagedModel>>> {
        lock(&self.models)
    }

    fn only(&self) -> Option<Arc<ManagedModel>> {
        let models = self.models();
        let mut served = models.iter().filter(|model| !model.is_retired());
        served.next().filter(|_| served.next().is_none()).cloned()
    }

    /// Loads an only model.
    pub async fn start(self: &Arc<Self>) -> Result<(), RequestError> {
        match self.only() {
            Some(model) => return self.load_now(&model).await,
            None => tracing::info!(
                "{} models, each loaded when it is asked for",
                self.models().len()
            ),
        }
        Ok(())
    }

    /// Ends the workers, and their requests with an error.
    pub async fn stop(&self) {
        self.is_stopping.send_replace(true);
        join_all(self.loaded().iter().map(|(_, worker)| worker.gone())).await;
    }

    pub(super) async fn preload(
        self: &Arc<Self>,
        model: &Arc<ManagedModel>,
    ) -> Result<(), RequestError> {
        self.open(model, Arc::clone(&model.gate).lock_owned().await)
            .await
            .map(drop)
    }

    pub(super) async fn enqueue(
        self: &Arc<Self>,
        model: &Arc<ManagedModel>,
        request: &Bytes,
    ) -> Result<Submission, RequestError> {
        let is_shut = model.worker().is_none() || model.gate.try_lock().is_err();
        let place = is_shut.then(|| model.places.try_acquire()).transpose();
        let _place = place.map_err(|_| {
            RequestError::queue_full("too many requests wait for the model to load")
        })?;
        let mut gate = Arc::clone(&model.gate).lock_owned().await;
        loop {
            gate = self.open(model, gate).await?;
            if let Some(submission) = model
                .worker()
                .and_then(|worker| worker.submit(request, &OUTPUT))
            {
                return Ok(submission);
            }
        }
    }

    /// Loads the model if need be. That goes on if its client leaves, or an impatient one would never see it loaded.
    async fn open(
        self: &Arc<Self>,
        model: &Arc<ManagedModel>,
        gate: Gate,
    ) -> Result<Gate, RequestError> {
        if model.worker().is_some() {
            return Ok(gate);
        }
        let (scheduler, model) = (Arc::clone(self), Arc::clone(model));
        let loading = tokio::spawn(async move {
            let loaded = tokio::select! {
                biased;
                () = scheduler.stopping() => Err(RequestError::stopping()),
                loaded = scheduler.load_with_pauses(&model) => loaded,
            };
            loaded.map(|()| gate)
        });
        loading.await.map_err(|_| RequestError::stopping())?
    }

    async fn load_with_pauses(
        self: &Arc<Self>,
        model: &Arc<ManagedModel>,
    ) -> Result<(), RequestError> {
        if let Some(last) = model.latest_worker() {
            last.gone().await;
        }
        loop {
            model.refusal().map_or(Ok(()), Err)?;
            let next_try = model.status().next_try;
            sleep_until(next_try.unwrap_or_else(Instant::now)).await;
            match self.load_now(model).await {
                Ok(()) => return Ok(()),
                Err(error) => note_failure(model, &error),
            }
        }
    }

    async fn load_now(self: &Arc<Self>, model: &Arc<ManagedModel>) -> Result<(), RequestError> {
        model.status().is_loading = true;
        let loaded = self.load_in_turn(model).await;
        model.status().is_loading = false;
        loaded
    }

    async fn load_in_turn(self: &Arc<Self>, model: &Arc<ManagedModel>) -> Result<(), RequestError> {
        let (_loading, mut is_loadable) = (self.loading.lock().await, false);
        loop {
            let others = self.loaded();
            let conflict = Conflict::find(model, &others).await;
            if conflict.holders.is_empty() && others.len() < self.max_loaded {
                match self.start_worker(model, &others).await {
                    Err(error) if error.kind == ErrorKind::OutOfMemory && !others.is_empty() => {}
                    started => return started,
                }
            }
            if !std::mem::replace(&mut is_loadable, true) {
                let dry_run = conflict.dry_run(model, &others);
                self.check_loadable(model, &others, dry_run).await?;
            }
            let candidates = match conflict.holders.is_empty() {
                true => others,
                false => conflict.holders,
            };
            let evicted = eviction::evict_first_idle(candidates).await;
            tracing::info!("{evicted} is evicted for {}", model.name);
        }
    }

    /// So that a model that can never load evicts none.
    async fn check_loadable(
        &self,
        model: &ManagedModel,
        others: &[Resident],
        dry_run: DryRun,
    ) -> Result<(), RequestError> {
        let is_gpu_taken = dry_run.is_gpu_taken;
        let mut launch = self.launch(model, others);
        launch.limits.dry_run = Some(dry_run);
        match Supervisor::dry_run(launch).await {
            // A driver may abort where it finds no memory at all.
            Err(error) if error.is_crash() && is_gpu_taken => Ok(()),
            verdict => verdict,
        }
    }

    /// Those that hold memory.
    fn loaded(&self) -> Vec<Resident> {
        let models = self.models().clone();
        let links =
            (models.iter()).filter_map(|model| Some((Arc::clone(model), model.latest_worker()?)));
        links.filter(|(_, worker)| !worker.is_gone()).collect()
    }

    fn launch<'a>(&'a self, model: &'a ManagedModel, others: &[Resident]) -> Launch<'a> {
        let memories = || others.iter().map(|(_, worker)| worker.memory());
        let taken: u64 = memories().map(|memory| memory.bytes).sum();
        Launch {
            command: &self.command,
            config: &model.config,
            limits: LoadLimits {
                beside_mapped: (!others.is_empty())
                    .then(|| memories().map(|memory| memory.mapped).sum()),
                budget: self
                    .total_memory
                    .map(|total| total.saturating_sub(taken).max(1)),
                shares_budget: self.total_memory.is_some()
                    && (self.is_live || self.only().is_none()),
                dry_run: None,
            },
            label: self.label(model),
            hang_timeout: self.hang_timeout,
        }
    }

    /// What opens a model's lines in the log.
    fn label(&self, model: &ManagedModel) -> String {
        match self.only() {
            Some(_) => String::new(),
            None => format!("{}: ", model.name),
        }
    }

    async fn start_worker(
        self: &Arc<Self>,
        model: &Arc<ManagedModel>,
        others: &[Resident],
    ) -> Result<(), RequestError> {
        let (supervisor, worker) = Supervisor::load(self.launch(model, others)).await?;
        if worker.info.has_engine {
            tracing::info!(
                "{}{} requests at once, of up to {} tokens",
                self.label(model),
                model.config.parallel(),
                worker.info.placement.context_size
            );
        }
        model.set_worker(Arc::clone(&worker), self.only().is_some());
        tokio::spawn(Arc::clone(self).supervise(Arc::clone(model), supervisor, worker));
        Ok(())
    }

    /// Boxed, since it starts the worker that follows this one.
    fn supervise(
        self: Arc<Self>,
        model: Arc<ManagedModel>,
        mut supervisor: Supervisor,
        worker: Arc<WorkerHandle>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let started = Instant::now();
            let failure = tokio::select! {
                Err(error) = supervisor.relay(&worker) => Some(error),
                () = worker.expire(model.idle_timeout()) => None,
                () = worker.closed() => None,
                () = self.stopping() => None,
            };
            worker.close();
            supervisor.end().await;
            if failure.is_none() || started.elapsed() >= STEADY[usize::from(!worker.has_answered())]
            {
                model.status().failures_in_a_row = 0;
            }
            let Some(error) = failure else {
                tracing::info!("unloaded {}", model.name);
                return worker.end(RequestError::stopping());
            };
            note_failure(&model, &error);
            worker.end(error);
            if self.only().is_some() {
                self.restart(&model).await;
            }
        })
    }

    /// Without a request, which a balancer that watches `/health` would never send.
    async fn restart(self: &Arc<Self>, model: &Arc<ManagedModel>) {
        while self.preload(model).await.is_err()
            && !*self.is_stopping.borrow()
            && !model.is_retired()
        {
            let next_try = model.status().next_try;
            sleep(next_try.map_or(Duration::ZERO, |next| next - Instant::now())).await;
        }
    }

    async fn stopping(&self) {
        let _ = self
            .is_stopping
            .subscribe()
            .wait_for(|&is_stopping| is_stopping)
            .await;
    }
}

fn note_failure(model: &ManagedModel, error: &RequestError) {
    let pause = model.fail(error);
    tracing::error!(
        "{} is down, and can start again in {pause:?}: {}",
        model.name,
        ApiError::from(error.clone()).diagnostic
    );
}

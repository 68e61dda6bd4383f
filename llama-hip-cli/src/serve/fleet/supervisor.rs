//! Loads models when they are asked for, makes room for them, and notes how their workers end.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::Bytes;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::eviction::{self, Conflict, Resident};
use super::link::{Link, Ticket};
use super::names;
use super::process::Process;
use super::served::{Served, Spec};
use super::worker::Worker;
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::wire::{DryRun, Room};

const USUAL_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// A worker that lived this long ends a series of failures: the first if it answered, or else the second.
const STEADY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

pub struct Limits {
    pub total_memory: Option<u64>,
    pub max_loaded: usize,
    pub hang_timeout: Duration,
}

pub struct Fleet {
    pub models: Vec<Arc<Served>>,
    pub started: SystemTime,
    limits: Limits,
    /// Found once, since Linux renames the path of a program that an update has replaced.
    program: PathBuf,
    /// One load at a time, in order, so that each sees the memory that the last one took.
    turn: Mutex<()>,
    is_stopping: watch::Sender<bool>,
}

type Door = OwnedMutexGuard<()>;

impl Fleet {
    pub fn new(specs: Vec<Spec>, limits: Limits) -> std::io::Result<Self> {
        let idle_timeout = (specs.len() > 1).then_some(USUAL_IDLE_TIMEOUT);
        Ok(Self {
            models: specs
                .into_iter()
                .map(|spec| Arc::new(Served::new(spec, idle_timeout)))
                .collect(),
            started: SystemTime::now(),
            limits,
            program: std::env::current_exe()?,
            turn: Mutex::default(),
            is_stopping: watch::Sender::new(false),
        })
    }

    pub fn only(&self) -> Option<&Arc<Served>> {
        self.models.first().filter(|_| self.models.len() == 1)
    }

    pub fn find(&self, name: &str) -> Result<&Arc<Served>, ApiError> {
        let names = Vec::from_iter(self.models.iter().map(|model| model.name()));
        Ok(&self.models[names::choose(&names, name)?])
    }

    /// An only model is loaded at once, so that a server that cannot work does not start.
    pub async fn start(self: &Arc<Self>) -> Result<(), ApiError> {
        match self.only() {
            Some(model) => return self.load(model).await,
            None => tracing::info!(
                "{} models, each loaded when it is asked for",
                self.models.len()
            ),
        }
        Ok(())
    }

    /// Ends the workers, and their requests with an error.
    pub async fn stop(&self) {
        self.is_stopping.send_replace(true);
        join_all(self.loaded().iter().map(|(_, link)| link.gone())).await;
    }

    pub async fn preload(self: &Arc<Self>, model: &Arc<Served>) -> Result<(), ApiError> {
        self.open(model, Arc::clone(&model.door).lock_owned().await)
            .await
            .map(drop)
    }

    /// Lets its requests finish first. Those that come meanwhile wait, and then load it again.
    pub async fn unload(&self, model: &Served) {
        let Some(link) = model.status().link.clone() else {
            return;
        };
        eviction::close(model, &link, async {}).await;
        link.gone().await;
    }

    pub(super) async fn submit(
        self: &Arc<Self>,
        model: &Arc<Served>,
        task: &Bytes,
    ) -> Result<Ticket, ApiError> {
        let is_shut = model.link().is_none() || model.door.try_lock().is_err();
        let place = is_shut.then(|| model.places.try_acquire()).transpose();
        let _place = place.map_err(|_| {
            ApiError::busy(Problem::new(
                "too many requests wait for the model to load",
                "try again later, or raise --queue",
            ))
        })?;
        let mut door = Arc::clone(&model.door).lock_owned().await;
        loop {
            door = self.open(model, door).await?;
            if let Some(ticket) = model.link().and_then(|link| link.submit(task)) {
                return Ok(ticket);
            }
        }
    }

    /// Loads the model if need be. That goes on if its client leaves, or an impatient one would never see it loaded.
    async fn open(self: &Arc<Self>, model: &Arc<Served>, door: Door) -> Result<Door, ApiError> {
        if model.link().is_some() {
            return Ok(door);
        }
        let (fleet, model) = (Arc::clone(self), Arc::clone(model));
        let loading = tokio::spawn(async move {
            let loaded = tokio::select! {
                biased;
                () = fleet.stopping() => Err(ApiError::stopping()),
                loaded = fleet.load_with_pauses(&model) => loaded,
            };
            loaded.map(|()| door)
        });
        loading.await.map_err(|_| ApiError::stopping())?
    }

    async fn load_with_pauses(self: &Arc<Self>, model: &Arc<Served>) -> Result<(), ApiError> {
        let last = model.status().link.clone();
        if let Some(last) = last {
            last.gone().await;
        }
        loop {
            model.refusal().map_or(Ok(()), Err)?;
            let next_try = model.status().next_try;
            sleep_until(next_try.unwrap_or_else(Instant::now)).await;
            match self.load(model).await {
                Ok(()) => return Ok(()),
                Err(error) => note_failure(model, &error),
            }
        }
    }

    async fn load(self: &Arc<Self>, model: &Arc<Served>) -> Result<(), ApiError> {
        model.status().is_loading = true;
        let loaded = self.load_in_turn(model).await;
        model.status().is_loading = false;
        loaded
    }

    async fn load_in_turn(self: &Arc<Self>, model: &Arc<Served>) -> Result<(), ApiError> {
        let (_turn, mut is_loadable) = (self.turn.lock().await, false);
        loop {
            let others = self.loaded();
            let conflict = Conflict::find(model, &others).await;
            if conflict.holders.is_empty() && others.len() < self.limits.max_loaded {
                match self.start_worker(model, &others).await {
                    Err(error) if error.is_lack_of_memory() && !others.is_empty() => {}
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
            tracing::info!("{evicted} gives way to {}", model.name());
        }
    }

    /// So that a model that can never load evicts none.
    async fn check_loadable(
        &self,
        model: &Served,
        others: &[Resident<'_>],
        dry_run: DryRun,
    ) -> Result<(), ApiError> {
        let is_gpu_taken = dry_run.is_gpu_taken;
        let room = Room {
            dry_run: Some(dry_run),
            ..self.room(others)
        };
        match Worker::dry_run(self.spawn(model)?, room, self.limits.hang_timeout).await {
            // A driver may abort where it finds no memory at all.
            Err(error) if error.is_crash() && is_gpu_taken => Ok(()),
            verdict => verdict,
        }
    }

    /// Those that hold memory.
    fn loaded(&self) -> Vec<Resident<'_>> {
        let links = self
            .models
            .iter()
            .filter_map(|model| Some((&**model, model.status().link.clone()?)));
        links.filter(|(_, link)| !link.is_gone()).collect()
    }

    fn room(&self, others: &[Resident<'_>]) -> Room {
        let memories = || others.iter().map(|(_, link)| link.memory());
        let taken: u64 = memories().map(|memory| memory.bytes).sum();
        Room {
            beside_mapped: (!others.is_empty())
                .then(|| memories().map(|memory| memory.mapped).sum()),
            budget: self
                .limits
                .total_memory
                .map(|total| total.saturating_sub(taken).max(1)),
            dry_run: None,
        }
    }

    /// What opens a model's lines in the log.
    fn label(&self, model: &Served) -> String {
        match self.only() {
            Some(_) => String::new(),
            None => format!("{}: ", model.name()),
        }
    }

    fn spawn(&self, model: &Served) -> Result<Process, ApiError> {
        Process::start(&self.program, &model.spec.words, self.label(model)).map_err(|error| {
            ApiError::unavailable(Problem::new(
                format!("cannot start {}: {error}", self.program.display()),
                "put the program back, or restart the server",
            ))
        })
    }

    async fn start_worker(
        self: &Arc<Self>,
        model: &Arc<Served>,
        others: &[Resident<'_>],
    ) -> Result<(), ApiError> {
        let (process, room) = (self.spawn(model)?, self.room(others));
        let (worker, link) = Worker::load(process, room, self.limits.hang_timeout).await?;
        if link.card.has_engine {
            tracing::info!(
                "{}{} requests at once, of {} tokens each",
                self.label(model),
                model.spec.worker.flags.parallel,
                link.card.context_size
            );
        }
        let mut status = model.status();
        let is_restart = status.next_try.take().is_some();
        status.link = Some(Arc::clone(&link));
        model.metrics.update(|counts| {
            counts.loads += 1;
            counts.restarts += u64::from(is_restart);
        });
        tokio::spawn(Arc::clone(self).attend(Arc::clone(model), worker, link));
        Ok(())
    }

    /// Boxed, since it starts the worker that follows this one.
    fn attend(
        self: Arc<Self>,
        model: Arc<Served>,
        mut worker: Worker,
        link: Arc<Link>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let started = Instant::now();
            let failure = tokio::select! {
                Err(error) = worker.relay(&link) => Some(error),
                () = link.expire(model.idle_timeout) => None,
                () = link.closed() => None,
                () = self.stopping() => None,
            };
            link.close();
            worker.end().await;
            if failure.is_none() || started.elapsed() >= STEADY[usize::from(!link.has_answered())] {
                model.status().failures_in_a_row = 0;
            }
            let Some(error) = failure else {
                tracing::info!("unloaded {}", model.name());
                return link.end(ApiError::stopping());
            };
            note_failure(&model, &error);
            link.end(error);
            if self.only().is_some() {
                self.bring_back(&model).await;
            }
        })
    }

    /// Without a request, which a balancer that watches `/health` would never send.
    async fn bring_back(self: &Arc<Self>, model: &Arc<Served>) {
        while self.preload(model).await.is_err() && !*self.is_stopping.borrow() {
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

fn note_failure(model: &Served, error: &ApiError) {
    let pause = model.fail(error);
    tracing::error!(
        "{} is down, and can start again in {pause:?}: {}",
        model.name(),
        error.problem
    );
}

//! One model of a server, loaded or not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use llama_hip::Diagnostic;
use llama_hip::worker::{RequestError, WorkerConfig, WorkerHandle};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::config::ModelConfig;
use crate::executor::{Ready, Status};

const USUAL_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After so many failures in a row, a request is told why instead of waiting for the next try.
const PATIENT_FAILURES: u32 = 3;

pub struct ManagedModel {
    pub name: String,
    pub config: WorkerConfig,
    own_idle_timeout: Option<Duration>,
    /// Whether it was the server's only model when it was last loaded.
    was_alone: AtomicBool,
    is_retired: AtomicBool,
    /// Requests pass in their order of arrival. Whoever loads the model, or drains it, keeps it shut.
    pub gate: Arc<tokio::sync::Mutex<()>>,
    /// For the requests that wait at the gate.
    pub places: Semaphore,
    latest_worker: Mutex<Option<Arc<WorkerHandle>>>,
    status: Mutex<Status>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ManagedModel {
    pub fn new(model: &ModelConfig) -> Self {
        Self {
            name: model.name.clone(),
            config: model.worker.clone(),
            own_idle_timeout: model.idle_timeout,
            was_alone: false.into(),
            is_retired: false.into(),
            gate: Arc::default(),
            places: Semaphore::new(model.worker.capacity().min(Semaphore::MAX_PERMITS)),
            latest_worker: Mutex::default(),
            status: Mutex::default(),
        }
    }

    pub fn idle_timeout(&self) -> Option<Duration> {
        let usual = (!self.was_alone.load(Ordering::Relaxed)).then_some(USUAL_IDLE_TIMEOUT);
        (self.own_idle_timeout.or(usual)).filter(|time| !time.is_zero())
    }

    /// It is never loaded again.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }

    /// Without [`Status::ready`], which only the worker knows.
    pub fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    /// It may be closing, or gone.
    pub fn latest_worker(&self) -> Option<Arc<WorkerHandle>> {
        lock(&self.latest_worker).clone()
    }

    /// Its worker, if that takes requests.
    pub fn worker(&self) -> Option<Arc<WorkerHandle>> {
        self.latest_worker().filter(|worker| worker.is_open())
    }

    pub fn ready(&self) -> Option<Ready> {
        let worker = self.worker()?;
        let idle = worker.idle_since().map(|since| since.elapsed());
        let stay = worker.keep_alive().or(self.idle_timeout());
        Some(Ready {
            process_id: worker.process_id,
            memory_bytes: worker.memory().bytes,
            unloads_in: stay.map(|stay| stay.saturating_sub(idle.unwrap_or_default())),
        })
    }

    pub fn set_worker(&self, worker: Arc<WorkerHandle>, is_alone: bool) {
        self.was_alone.store(is_alone, Ordering::Relaxed);
        let mut status = self.status();
        status.loads += 1;
        status.restarts += u64::from(status.next_try.take().is_some());
        status.info = Some(worker.info.clone());
        *lock(&self.latest_worker) = Some(worker);
    }

    /// Gives the pause before the next try.
    pub fn fail(&self, error: &RequestError) -> Duration {
        let mut status = self.status();
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << status.failures_in_a_row.min(8)));
        status.failures += 1;
        status.failures_in_a_row += 1;
        status.last_failure = Some(error.clone());
        status.next_try = Some(Instant::now() + pause);
        pause
    }

    /// The answer for a request, where waiting for the next try is unlikely to help.
    pub fn refusal(&self) -> Option<RequestError> {
        if self.is_retired() {
            let cause = format!("the model {:?} has been removed", self.name);
            return Some(RequestError::unavailable(Diagnostic::new(
                cause,
                "name another",
            )));
        }
        let status = self.status();
        let pause = status.next_try?.checked_duration_since(Instant::now())?;
        let error = status.last_failure.as_ref()?;
        let is_passing = (error.is_crash() || error.needs_new_worker())
            && status.failures_in_a_row < PATIENT_FAILURES;
        (!is_passing).then(|| RequestError {
            retry_after: Some(pause),
            ..error.clone()
        })
    }
}

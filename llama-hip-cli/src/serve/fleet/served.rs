//! One model of a server, loaded or not.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::link::Link;
use crate::serve::error::ApiError;
use crate::serve::metrics::Metrics;
use crate::serve::model_flags::WorkerArgs;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After so many failures in a row, a request is told why instead of waiting for the next try.
const PATIENT_FAILURES: u32 = 3;

pub struct Spec {
    pub name: String,
    /// The worker's command line, and what it says.
    pub words: Vec<OsString>,
    pub worker: WorkerArgs,
}

pub struct Served {
    pub spec: Spec,
    pub metrics: Metrics,
    pub idle_timeout: Option<Duration>,
    /// Requests pass in their order of arrival. Whoever loads the model, or drains it, keeps it shut.
    pub(super) door: Arc<tokio::sync::Mutex<()>>,
    /// For the requests that wait at the door.
    pub(super) places: Semaphore,
    status: Mutex<Status>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub link: Option<Arc<Link>>,
    pub is_loading: bool,
    pub last_failure: Option<ApiError>,
    pub failures_in_a_row: u32,
    /// Set from a failure until the next load that works.
    pub next_try: Option<Instant>,
}

impl Served {
    pub(super) fn new(spec: Spec, usual_idle_timeout: Option<Duration>) -> Self {
        let flags = &spec.worker.flags;
        Self {
            idle_timeout: flags
                .idle_timeout
                .or(usual_idle_timeout)
                .filter(|time| !time.is_zero()),
            places: Semaphore::new(flags.places()),
            spec,
            metrics: Metrics::default(),
            door: Arc::default(),
            status: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its worker, if that takes requests.
    pub fn link(&self) -> Option<Arc<Link>> {
        self.status().link.clone().filter(|link| link.is_open())
    }

    pub(super) fn has_ever_loaded(&self) -> bool {
        self.status().link.is_some()
    }

    /// Gives the pause before the next try.
    pub(super) fn fail(&self, error: &ApiError) -> Duration {
        self.metrics.update(|counts| counts.failures += 1);
        let mut status = self.status();
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << status.failures_in_a_row.min(8)));
        status.failures_in_a_row += 1;
        status.last_failure = Some(error.clone());
        status.next_try = Some(Instant::now() + pause);
        pause
    }

    /// The answer for a request, where waiting for the next try is unlikely to help.
    pub(super) fn refusal(&self) -> Option<ApiError> {
        let status = self.status();
        let pause = status.next_try?.checked_duration_since(Instant::now())?;
        let error = status.last_failure.as_ref()?;
        let is_passing =
            (error.is_crash() || error.is_lasting()) && status.failures_in_a_row < PATIENT_FAILURES;
        (!is_passing).then(|| error.clone().retry_after(pause))
    }
}

//! Whether a connection waits for its client or for the server, and what its request holds.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use llama_hip::worker::memory::Reservation;
use tokio::time::Instant;

/// One connection's.
#[derive(Clone)]
pub struct Client(Arc<Mutex<State>>);

struct State {
    /// The requests that have arrived whole, and whose answers are not yet sent.
    requests: usize,
    is_stalled: bool,
    since: Instant,
}

/// One request's, until the last clone is dropped: at the end of its answer, or of its connection.
#[derive(Clone)]
pub struct RequestGuard(Arc<Held>);

struct Held {
    client: Client,
    /// Set once its body has arrived.
    body: OnceLock<Option<Reservation>>,
}

impl Client {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            requests: 0,
            is_stalled: false,
            since: Instant::now(),
        })))
    }

    /// Since when it has been due to send a request, or to read. `None` while the server owes it an answer.
    pub fn awaited_since(&self) -> Option<Instant> {
        let state = self.state();
        (state.is_stalled || state.requests == 0).then_some(state.since)
    }

    pub fn set_stalled(&self, is_stalled: bool) {
        let mut state = self.state();
        (state.is_stalled, state.since) = (is_stalled, Instant::now());
    }

    pub fn begin_request(&self) -> RequestGuard {
        self.state().since = Instant::now();
        RequestGuard(Arc::new(Held {
            client: self.clone(),
            body: OnceLock::new(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RequestGuard {
    /// The body has arrived, and takes that memory.
    pub fn admit(&self, body: Option<Reservation>) {
        if self.0.body.set(body).is_ok() {
            self.0.client.state().requests += 1;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut state = self.client.state();
        state.requests -= usize::from(self.body.get().is_some());
        state.since = Instant::now();
    }
}

//! A loaded model, as its requests see it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::worker::error::RequestError;
use crate::worker::memory::{Outbox, OutboxSender, Outboxes};
use crate::worker::report::{MemoryUse, WorkerInfo};
use crate::worker::wire::{Frame, NOTICE};

pub struct WorkerHandle {
    pub process_id: Option<u32>,
    pub info: WorkerInfo,
    frames: UnboundedSender<Frame>,
    state: watch::Sender<State>,
}

struct State {
    /// The requests that the worker has not finished. A slow reader's is not among them for long.
    requests: HashMap<u64, OutboxSender>,
    last_id: u64,
    last_used: Instant,
    /// What a client has asked for in place of the idle timeout.
    keep_alive: Option<Duration>,
    has_answered: bool,
    memory: MemoryUse,
    is_open: bool,
    /// Set once the process is gone, and its memory free.
    ending: Option<RequestError>,
}

/// A request's reports. Dropping it cancels the request.
pub struct Submission {
    handle: Arc<WorkerHandle>,
    id: u64,
    pub reports: Outbox,
}

impl WorkerHandle {
    pub(super) fn new(
        process_id: Option<u32>,
        info: WorkerInfo,
        memory: MemoryUse,
        frames: UnboundedSender<Frame>,
    ) -> Self {
        let state = State {
            requests: HashMap::new(),
            last_id: NOTICE,
            last_used: Instant::now(),
            keep_alive: None,
            has_answered: false,
            memory,
            is_open: true,
            ending: None,
        };
        Self {
            process_id,
            info,
            frames,
            state: watch::Sender::new(state),
        }
    }

    /// `None` once it is closing.
    pub fn submit(
        self: &Arc<Self>,
        request: &Bytes,
        output: &'static Outboxes,
    ) -> Option<Submission> {
        let ((sender, reports), mut id) = (output.channel(), None);
        self.state.send_modify(|state| {
            if state.is_open {
                state.last_id += 1;
                state.requests.insert(*id.insert(state.last_id), sender);
            }
        });
        let _ = self.frames.send(Frame::new(id?, false, request.clone()));
        Some(Submission {
            handle: Arc::clone(self),
            id: id?,
            reports,
        })
    }

    pub(super) fn deliver(&self, frame: Frame) {
        let (id, is_last) = (frame.id, frame.is_last);
        let is_wanted =
            (self.state.borrow().requests.get(&id)).is_some_and(|request| request.send(frame));
        if is_last {
            self.forget(id, true);
        } else if !is_wanted {
            self.cancel(id);
        }
    }

    fn cancel(&self, id: u64) {
        if self.forget(id, false) {
            let _ = self.frames.send(Frame::new(id, true, Bytes::new()));
        }
    }

    fn forget(&self, id: u64, is_answered: bool) -> bool {
        self.state.send_if_modified(|state| {
            let was_running = state.requests.remove(&id).is_some();
            if was_running {
                state.last_used = Instant::now();
                state.has_answered |= is_answered;
            }
            was_running
        })
    }

    pub(super) fn set_memory(&self, memory: MemoryUse) {
        self.state.send_modify(|state| state.memory = memory);
    }

    pub fn memory(&self) -> MemoryUse {
        self.state.borrow().memory
    }

    pub fn has_answered(&self) -> bool {
        self.state.borrow().has_answered
    }

    pub fn is_open(&self) -> bool {
        self.state.borrow().is_open
    }

    pub fn is_gone(&self) -> bool {
        self.state.borrow().ending.is_some()
    }

    /// `None` while it has work.
    pub fn idle_since(&self) -> Option<Instant> {
        let state = self.state.borrow();
        state.requests.is_empty().then_some(state.last_used)
    }

    /// Stands in for the model's idle timeout, for as long as this worker lives.
    pub fn set_keep_alive(&self, time: Duration) {
        self.state
            .send_modify(|state| state.keep_alive = Some(time));
    }

    pub fn keep_alive(&self) -> Option<Duration> {
        self.state.borrow().keep_alive
    }

    /// Waits until it has had no work for its keep-alive, or else for `timeout`, and then takes no more.
    pub async fn expire(&self, timeout: Option<Duration>) {
        self.close_after(|state| state.keep_alive.or(timeout)).await;
    }

    /// Waits until it has no work, and then takes no more.
    pub async fn close_when_idle(&self) {
        self.close_after(|_| Some(Duration::ZERO)).await;
    }

    async fn close_after(&self, idle_time: impl Fn(&State) -> Option<Duration>) {
        let mut changes = self.state.subscribe();
        loop {
            let mut due = None;
            let has_closed = self.state.send_if_modified(|state| {
                let time = idle_time(state).filter(|_| state.requests.is_empty());
                due = time.map(|time| state.last_used + time);
                let is_due = due.is_some_and(|due| due <= Instant::now());
                state.is_open &= !is_due;
                is_due
            });
            match due {
                _ if has_closed => return,
                Some(due) => _ = timeout_at(due, changes.changed()).await,
                None => _ = changes.changed().await,
            }
        }
    }

    /// Waits until the requests that it has now are done, whichever come after them.
    pub async fn present_requests_done(&self) {
        let last = self.state.borrow().last_id;
        self.wait(|state| state.requests.keys().all(|&id| id > last))
            .await;
    }

    pub fn close(&self) {
        self.state.send_modify(|state| state.is_open = false);
    }

    /// Ends the requests that are left with `error`.
    pub fn end(&self, error: RequestError) {
        self.state.send_modify(|state| {
            (state.is_open, state.ending) = (false, Some(error));
            state.requests.clear();
        });
    }

    pub async fn closed(&self) {
        self.wait(|state| !state.is_open).await;
    }

    pub async fn gone(&self) {
        self.wait(|state| state.ending.is_some()).await;
    }

    async fn wait(&self, is_reached: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(is_reached).await;
    }
}

impl Submission {
    /// Asks a call of an `Engine` to stop. Its reports go on to their last.
    pub(crate) fn stop(&self) {
        let _ = (self.handle.frames).send(Frame::new(self.id, false, Bytes::new()));
    }

    /// Why the worker ended, once the reports have run out before their last.
    pub fn ending(&self) -> RequestError {
        let ending = self.handle.state.borrow().ending.clone();
        ending.unwrap_or_else(RequestError::stopping)
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        self.handle.cancel(self.id);
    }
}

//! A loaded model, as its requests see it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::serve::error::ApiError;
use crate::serve::memory::{OUTPUT, Outbox, OutboxSender};
use crate::serve::wire::{Card, Frame, Memory, NOTICE};

pub struct Link {
    pub process_id: Option<u32>,
    pub card: Card,
    frames: UnboundedSender<Frame>,
    state: watch::Sender<State>,
}

struct State {
    /// The tasks that the worker has not finished. A slow reader's is not among them for long.
    tasks: HashMap<u64, OutboxSender>,
    last_id: u64,
    last_used: Instant,
    /// What a client has asked for in place of the idle timeout.
    keep_alive: Option<Duration>,
    has_answered: bool,
    memory: Memory,
    is_open: bool,
    /// Set once the process is gone, and its memory free.
    ending: Option<ApiError>,
}

/// A task's reports. Dropping it cancels the task.
pub struct Ticket {
    link: Arc<Link>,
    id: u64,
    pub reports: Outbox,
}

impl Link {
    pub fn new(
        process_id: Option<u32>,
        card: Card,
        memory: Memory,
        frames: UnboundedSender<Frame>,
    ) -> Self {
        let state = State {
            tasks: HashMap::new(),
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
            card,
            frames,
            state: watch::Sender::new(state),
        }
    }

    /// `None` once it is closing.
    pub fn submit(self: &Arc<Self>, task: &Bytes) -> Option<Ticket> {
        let ((sender, reports), mut id) = (OUTPUT.channel(), None);
        self.state.send_modify(|state| {
            if state.is_open {
                state.last_id += 1;
                state.tasks.insert(*id.insert(state.last_id), sender);
            }
        });
        let _ = self.frames.send(Frame::new(id?, false, task.clone()));
        Some(Ticket {
            link: Arc::clone(self),
            id: id?,
            reports,
        })
    }

    pub fn deliver(&self, frame: Frame) {
        let (id, is_last) = (frame.id, frame.is_last);
        let is_wanted = (self.state.borrow().tasks.get(&id)).is_some_and(|task| task.send(frame));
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
            let was_running = state.tasks.remove(&id).is_some();
            if was_running {
                state.last_used = Instant::now();
                state.has_answered |= is_answered;
            }
            was_running
        })
    }

    pub fn set_memory(&self, memory: Memory) {
        self.state.send_modify(|state| state.memory = memory);
    }

    pub fn memory(&self) -> Memory {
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
        state.tasks.is_empty().then_some(state.last_used)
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
                let time = idle_time(state).filter(|_| state.tasks.is_empty());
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

    /// Waits until the tasks that it has now are done, whichever come after them.
    pub async fn present_tasks_done(&self) {
        let last = self.state.borrow().last_id;
        self.wait(|state| state.tasks.keys().all(|&id| id > last))
            .await;
    }

    pub fn close(&self) {
        self.state.send_modify(|state| state.is_open = false);
    }

    /// Ends the tasks that are left with `error`.
    pub fn end(&self, error: ApiError) {
        self.state.send_modify(|state| {
            (state.is_open, state.ending) = (false, Some(error));
            state.tasks.clear();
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

impl Ticket {
    /// Why the worker ended, once the reports have run out before their last.
    pub fn ending(&self) -> ApiError {
        let ending = self.link.state.borrow().ending.clone();
        ending.unwrap_or_else(ApiError::stopping)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.link.cancel(self.id);
    }
}

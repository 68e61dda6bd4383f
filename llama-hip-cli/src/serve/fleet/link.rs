//! A loaded model, as its requests see it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::serve::error::ApiError;
use crate::serve::wire::{Card, Frame, Memory, NOTICE};

pub struct Link {
    pub process_id: Option<u32>,
    pub card: Card,
    frames: UnboundedSender<Frame>,
    state: watch::Sender<State>,
}

struct State {
    /// The tasks that the worker has not finished. A slow reader's is not among them for long.
    tasks: HashMap<u64, UnboundedSender<Frame>>,
    last_id: u64,
    last_used: Instant,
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
    reports: UnboundedReceiver<Frame>,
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
        let ((sender, reports), mut id) = (mpsc::unbounded_channel(), None);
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
        if let Some(task) = self.state.borrow().tasks.get(&id) {
            let _ = task.send(frame);
        }
        if is_last {
            self.forget(id, true);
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

    /// Waits until it has had no work for `time`, and then takes no more.
    pub async fn close_when_idle(&self, time: Duration) {
        loop {
            self.wait(|state| state.tasks.is_empty()).await;
            sleep_until(self.idle_since().unwrap_or_else(Instant::now) + time).await;
            let is_due =
                |state: &State| state.tasks.is_empty() && state.last_used.elapsed() >= time;
            let close = |state: &mut State| is_due(state).then(|| state.is_open = false).is_some();
            if self.state.send_if_modified(close) {
                return;
            }
        }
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
    /// Fails if the worker has ended.
    pub async fn next(&mut self) -> Result<Frame, ApiError> {
        let frame = self.reports.recv().await;
        frame.ok_or_else(|| {
            self.link
                .state
                .borrow()
                .ending
                .clone()
                .unwrap_or_else(ApiError::stopping)
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.link.forget(self.id, false) {
            let _ = self
                .link
                .frames
                .send(Frame::new(self.id, true, Bytes::new()));
        }
    }
}

//! The engine's thread, and the queue to it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::generate::{Batcher, Job, Update, Updates, is_last};
use crate::{Error, Result};

/// Requests that came together often do so again, and one that starts alone costs a pass of its own.
/// So an idle engine waits this long for each of as many as it last had.
const GATHERING: Duration = Duration::from_millis(1);

pub(super) struct Worker {
    /// Both are `None` only while dropping.
    requests: Option<flume::Sender<Request>>,
    thread: Option<JoinHandle<()>>,
    taken: Arc<AtomicUsize>,
    places: usize,
}

/// One of the engine's places for a running or waiting request, given back on drop.
pub(super) struct Place(Arc<AtomicUsize>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Client {
    /// Unbounded, but no reply outgrows its context.
    updates: flume::Sender<Update>,
    place: Place,
}

impl Client {
    fn end(self, last: Update) {
        // First, so that whoever sees the end finds the place free.
        drop(self.place);
        let _ = self.updates.send(last);
    }
}

struct Request {
    job: Job,
    client: Client,
}

/// The reading end of a request. Dropping it cancels the request.
pub(super) struct Subscription {
    pub(super) updates: flume::Receiver<Update>,
    _worker: Arc<Worker>,
}

impl Updates for Subscription {
    fn next_update(&mut self) -> Option<Update> {
        self.updates.recv().ok()
    }
}

impl Worker {
    pub(super) fn spawn(batcher: Batcher, slots: usize, places: usize) -> Result<Self> {
        let (requests, incoming) = flume::unbounded();
        let scheduler = Scheduler {
            batcher,
            clients: (0..slots).map(|_| None).collect(),
            waiting: VecDeque::new(),
            most_running: 0,
        };
        let thread = std::thread::Builder::new()
            .name("llama-hip engine".into())
            .spawn(move || scheduler.run(&incoming))
            .map_err(Error::no_thread)?;
        Ok(Self {
            requests: Some(requests),
            thread: Some(thread),
            taken: Arc::default(),
            places,
        })
    }

    pub(super) fn is_running(&self) -> bool {
        self.thread
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
    }

    pub(super) fn reserve(&self) -> Result<Place> {
        self.taken
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |taken| {
                (taken < self.places).then(|| taken + 1)
            })
            .map(|_| Place(Arc::clone(&self.taken)))
            .map_err(|_| Error::QueueFull { limit: self.places })
    }

    pub(super) fn submit(self: &Arc<Self>, place: Place, job: Job) -> Subscription {
        let (sender, updates) = flume::unbounded();
        if let Some(requests) = &self.requests {
            // If the thread has died, the reader finds its channel closed, and reports that.
            let _ = requests.send(Request {
                job,
                client: Client {
                    updates: sender,
                    place,
                },
            });
        }
        Subscription {
            updates,
            _worker: Arc::clone(self),
        }
    }
}

impl Drop for Worker {
    /// Waits for the thread, so that its memory is free and nothing computes while the process exits.
    fn drop(&mut self) {
        self.requests = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Scheduler {
    batcher: Batcher,
    /// By slot.
    clients: Vec<Option<Client>>,
    waiting: VecDeque<Request>,
    /// Since it was last idle.
    most_running: usize,
}

impl Scheduler {
    fn run(mut self, incoming: &flume::Receiver<Request>) {
        loop {
            if self.batcher.is_idle() && self.waiting.is_empty() {
                let Ok(request) = incoming.recv() else { return };
                self.waiting.push_back(request);
                let company = std::iter::from_fn(|| incoming.recv_timeout(GATHERING).ok());
                let expected = std::mem::take(&mut self.most_running).saturating_sub(1);
                self.waiting.extend(company.take(expected));
            }
            self.waiting.extend(incoming.try_iter());
            self.admit();
            self.most_running = self.most_running.max(self.clients.iter().flatten().count());
            for (slot, update) in self.batcher.step() {
                if let Some(client) = self.clients[slot].take_if(|_| is_last(&update)) {
                    client.end(update);
                } else if let Some(client) = &self.clients[slot] {
                    let _ = client.updates.send(update);
                }
            }
        }
    }

    /// Drops the requests that nobody wants any more, and starts waiting ones in the free slots.
    fn admit(&mut self) {
        for (slot, client) in self.clients.iter_mut().enumerate() {
            if client
                .take_if(|client| client.updates.is_disconnected())
                .is_some()
            {
                self.batcher.abandon(slot);
            }
        }
        for _ in 0..self.waiting.len() {
            let Some(Request { mut job, client }) = self
                .waiting
                .pop_front()
                .filter(|request| !request.client.updates.is_disconnected())
            else {
                continue;
            };
            if let Some(last) = job.interruption() {
                client.end(Ok(last));
            } else if let Some(slot) = self.batcher.best_slot(&job) {
                match self.batcher.start(slot, job) {
                    Ok(()) => self.clients[slot] = Some(client),
                    Err(error) => client.end(Err(error)),
                }
            } else {
                self.waiting.push_back(Request { job, client });
            }
        }
    }
}

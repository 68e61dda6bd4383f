//! The engine's thread, and the queue to it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::generate::{Batcher, Job, Update, is_last};
use crate::{Error, Result};

/// Requests that came together often do so again, and one that starts alone costs a pass of its own.
/// So an idle engine waits this long for each of as many as it last had.
const GATHERING: Duration = Duration::from_millis(1);

pub(super) struct Worker {
    /// These three are `None` only while dropping.
    requests: Option<flume::Sender<Request>>,
    thread: Option<JoinHandle<()>>,
    reading: Option<flume::Sender<Infallible>>,
    /// Closed once every clone of `reading` is gone.
    readers: flume::Receiver<Infallible>,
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
    /// Dropped when the request leaves the queue.
    queued: flume::Sender<Infallible>,
}

/// What the engine tells of a request.
pub(super) struct Subscription {
    pub(super) updates: flume::Receiver<Update>,
    /// Closed when the request leaves the queue.
    pub(super) queued: flume::Receiver<Infallible>,
    /// The worker's drop waits for this, since a reader holds the model.
    pub(super) reading: Option<flume::Sender<Infallible>>,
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
        let (reading, readers) = flume::bounded(0);
        Ok(Self {
            requests: Some(requests),
            thread: Some(thread),
            reading: Some(reading),
            readers,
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

    pub(super) fn submit(&self, place: Place, job: Job) -> Subscription {
        let ((sender, updates), (is_queued, queued)) = (flume::unbounded(), flume::bounded(0));
        if let Some(requests) = &self.requests {
            // If the thread has died, the reader finds its channel closed, and reports that.
            let _ = requests.send(Request {
                job,
                client: Client {
                    updates: sender,
                    place,
                },
                queued: is_queued,
            });
        }
        Subscription {
            updates,
            queued,
            reading: self.reading.clone(),
        }
    }
}

impl Drop for Worker {
    /// Waits for the threads, so that their memory is free and nothing computes while the process exits.
    fn drop(&mut self) {
        (self.requests, self.reading) = (None, None);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        let _ = self.readers.recv();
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

    /// Ends the waiting requests that were cancelled, and starts others in the free slots.
    fn admit(&mut self) {
        for mut request in std::mem::take(&mut self.waiting) {
            if let Some(last) = request.job.interruption() {
                request.client.end(Ok(last));
            } else if let Some(slot) = self.batcher.best_slot(&request.job) {
                drop(request.queued);
                match self.batcher.start(slot, request.job) {
                    Ok(()) => self.clients[slot] = Some(request.client),
                    Err(error) => request.client.end(Err(error)),
                }
            } else {
                self.waiting.push_back(request);
            }
        }
    }
}

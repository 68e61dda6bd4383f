//! The engine's thread, and the queue to it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::thread::JoinHandle;
use std::time::Duration;

use super::executor::Place;
use super::relay::{self, Relay};
use crate::generate::{Batcher, Job, JobUpdate, is_last};
use crate::{Error, Result};

/// Requests that came together often do so again, and one that starts alone costs a pass of its own.
/// So an idle engine waits this long for each of as many as it last had.
const GATHERING: Duration = Duration::from_millis(1);
/// A client's next request often follows at once, so idle conversations are saved only after this.
const LULL: Duration = Duration::from_millis(50);

pub(super) struct EngineThread {
    /// Both are `None` only while dropping.
    requests: Option<flume::Sender<QueuedJob>>,
    /// The scheduler's, and the one that it passes updates to.
    threads: Option<[JoinHandle<()>; 2]>,
}

struct Client {
    relay: Relay,
    _place: Place,
}

struct QueuedJob {
    job: Job,
    client: Client,
    /// Dropped when the request leaves the queue.
    queued: flume::Sender<Infallible>,
}

impl EngineThread {
    pub(super) fn spawn(batcher: Batcher, parallel: usize) -> Result<Self> {
        let ((requests, incoming), (outgoing, steps)) = (flume::unbounded(), flume::unbounded());
        let scheduler = EngineLoop {
            clients: (0..batcher.slot_count()).map(|_| None).collect(),
            batcher,
            parallel,
            waiting: VecDeque::new(),
            most_running: 0,
            updates: Vec::new(),
        };
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        let relaying = named("llama-hip reply").spawn(move || relay::run(&steps));
        let relaying = relaying.map_err(Error::no_thread)?;
        let running = named("llama-hip engine").spawn(move || scheduler.run(&incoming, &outgoing));
        Ok(Self {
            requests: Some(requests),
            threads: Some([running.map_err(Error::no_thread)?, relaying]),
        })
    }

    pub(super) fn is_running(&self) -> bool {
        !self.threads.iter().flatten().any(JoinHandle::is_finished)
    }

    /// The channel closes when the request leaves the queue.
    pub(super) fn submit(
        &self,
        place: Place,
        job: Job,
        relay: Relay,
    ) -> flume::Receiver<Infallible> {
        let (queued, is_queued) = flume::bounded(0);
        let client = Client {
            relay,
            _place: place,
        };
        if let Some(requests) = &self.requests {
            // If the thread has died, the response finds its channel closed, and reports that.
            let _ = requests.send(QueuedJob {
                job,
                client,
                queued,
            });
        }
        is_queued
    }
}

impl Drop for EngineThread {
    /// Waits for the threads, so that their memory is free and nothing computes while the process exits.
    fn drop(&mut self) {
        self.requests = None;
        for thread in self.threads.take().into_iter().flatten() {
            let _ = thread.join();
        }
    }
}

struct EngineLoop {
    batcher: Batcher,
    /// By slot.
    clients: Vec<Option<Client>>,
    /// The most of those at once.
    parallel: usize,
    waiting: VecDeque<QueuedJob>,
    /// Since it was last idle.
    most_running: usize,
    /// Not yet passed on.
    updates: Vec<(Relay, JobUpdate)>,
}

impl EngineLoop {
    fn run(
        mut self,
        incoming: &flume::Receiver<QueuedJob>,
        outgoing: &flume::Sender<Vec<(Relay, JobUpdate)>>,
    ) {
        // Each response keeps its engine, so only an unloading leaves any that are running.
        while !incoming.is_disconnected() {
            if self.batcher.is_idle() && self.waiting.is_empty() {
                let Some(request) = self.wait_for(incoming) else {
                    return;
                };
                self.waiting.push_back(request);
                let company = std::iter::from_fn(|| incoming.recv_timeout(GATHERING).ok());
                let expected = std::mem::take(&mut self.most_running).saturating_sub(1);
                self.waiting.extend(company.take(expected));
            }
            self.waiting.extend(incoming.try_iter());
            self.admit();
            self.pass_on(outgoing);
            self.most_running = self.most_running.max(self.clients.iter().flatten().count());
            for (slot, update) in self.batcher.step() {
                let relay = self.clients[slot]
                    .as_ref()
                    .map(|client| client.relay.clone());
                self.clients[slot].take_if(|_| is_last(&update));
                self.updates.extend(relay.map(|relay| (relay, update)));
            }
            self.pass_on(outgoing);
        }
    }

    /// `None` once the engine is dropped.
    fn wait_for(&mut self, incoming: &flume::Receiver<QueuedJob>) -> Option<QueuedJob> {
        incoming.recv_timeout(LULL).ok().or_else(|| {
            while incoming.is_empty() && !incoming.is_disconnected() && self.batcher.tidy() {}
            incoming.recv().ok()
        })
    }

    fn pass_on(&mut self, outgoing: &flume::Sender<Vec<(Relay, JobUpdate)>>) {
        if !self.updates.is_empty() {
            let _ = outgoing.send(std::mem::take(&mut self.updates));
        }
    }

    /// Ends the waiting requests that were cancelled, and starts others in the free slots.
    fn admit(&mut self) {
        for mut request in std::mem::take(&mut self.waiting) {
            if let Some(last) = request.job.interruption() {
                self.updates.push((request.client.relay, Ok(last)));
            } else if self.clients.iter().flatten().count() < self.parallel
                && let Some(slot) = self.batcher.best_slot(&request.job)
            {
                drop(request.queued);
                match self.batcher.start(slot, request.job) {
                    Ok(()) => self.clients[slot] = Some(request.client),
                    Err(error) => self.updates.push((request.client.relay, Err(error))),
                }
            } else {
                self.waiting.push_back(request);
            }
        }
    }
}

//! Makes events of an engine's updates. Parsing is too slow for the engine's thread, and for a runtime's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use crate::generate::{JobUpdate, OutputProcessor, is_last};
use crate::lock::lock;
use crate::{Event, Result};

/// The way from one job to its response. The last event is [`Event::Done`], or an error.
#[derive(Clone)]
pub(super) struct Relay(Arc<Mutex<Option<Open>>>);

struct Open {
    reader: OutputProcessor,
    events: flume::Sender<Result<Event>>,
}

impl Relay {
    /// The channel is unbounded, but no reply outgrows its context.
    pub(super) fn new(reader: OutputProcessor) -> (Self, flume::Receiver<Result<Event>>) {
        let (events, received) = flume::unbounded();
        let open = Open { reader, events };
        (Self(Arc::new(Mutex::new(Some(open)))), received)
    }

    fn pass_on(&self, update: JobUpdate) {
        let mut place = lock(&self.0);
        let open = place.take();
        // A panic closes this channel, which its response reports, and no other.
        let absorb = AssertUnwindSafe(|| open?.absorb(update));
        *place = catch_unwind(absorb).unwrap_or(None);
    }
}

impl Open {
    /// `None` after the last event.
    fn absorb(mut self, update: JobUpdate) -> Option<Self> {
        self.reader.absorb(Some(update));
        while !self.reader.needs_update() {
            let next = self.reader.next_event();
            let event = next.unwrap_or_else(|| self.reader.finish().map(Box::new).map(Event::Done));
            let is_last = matches!(event, Ok(Event::Done(_)) | Err(_));
            if self.events.send(event).is_err() || is_last {
                return None;
            }
        }
        Some(self)
    }
}

/// Takes each step's updates together, which wakes their readers once and not for every token.
pub(super) fn run(steps: &flume::Receiver<Vec<(Relay, JobUpdate)>>) {
    std::thread::scope(|scope| {
        for (relay, update) in steps.iter().flatten() {
            if is_last(&update) {
                // The check of a whole answer can take seconds, and must hold up no other reply.
                let thread = std::thread::Builder::new().name("llama-hip check".into());
                let _ = thread.spawn_scoped(scope, move || relay.pass_on(update));
            } else {
                relay.pass_on(update);
            }
        }
    });
}

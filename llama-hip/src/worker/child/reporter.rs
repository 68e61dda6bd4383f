//! A worker's way to its supervisor.

use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;

use crate::worker::error::RequestError;
use crate::worker::wire::{Frame, NOTICE, Notice, encode};

/// What is sent after the supervisor has gone is dropped, and the process is about to end.
#[derive(Clone)]
pub struct Uplink(pub UnboundedSender<Frame>);

pub struct Reporter {
    uplink: Uplink,
    id: u64,
}

impl Uplink {
    pub fn notify(&self, notice: &Notice) {
        let _ = self.0.send(Frame::new(NOTICE, false, encode(notice)));
    }

    pub fn reporter(&self, id: u64) -> Reporter {
        Reporter {
            uplink: self.clone(),
            id,
        }
    }
}

impl Reporter {
    pub fn send(&self, report: &impl Serialize) {
        let _ = self
            .uplink
            .0
            .send(Frame::new(self.id, false, encode(report)));
    }

    /// A failure that the next request would meet too asks for a new worker.
    pub fn finish<T: Serialize + From<RequestError>>(
        self,
        last: Result<T, RequestError>,
        health: Result<(), RequestError>,
    ) {
        let lasting = last
            .as_ref()
            .err()
            .filter(|error| error.needs_new_worker())
            .cloned();
        let _ = self.uplink.0.send(Frame::new(
            self.id,
            true,
            encode(&last.unwrap_or_else(T::from)),
        ));
        if let Some(error) = lasting.or(health.err()) {
            self.uplink.notify(&Notice::Broken(error));
        }
    }
}

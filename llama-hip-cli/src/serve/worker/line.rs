//! A worker's way to the server.

use tokio::sync::mpsc::UnboundedSender;

use crate::serve::error::ApiError;
use crate::serve::task::Report;
use crate::serve::wire::{Frame, NOTICE, Notice, encode};

/// What is sent after the server has gone is dropped, and the process is about to end.
#[derive(Clone)]
pub struct Line(pub UnboundedSender<Frame>);

pub struct Reporter {
    line: Line,
    id: u64,
}

impl Line {
    pub fn notify(&self, notice: &Notice) {
        let _ = self.0.send(Frame::new(NOTICE, false, encode(notice)));
    }

    pub fn reporter(&self, id: u64) -> Reporter {
        Reporter {
            line: self.clone(),
            id,
        }
    }
}

impl Reporter {
    pub fn send(&self, report: &Report) {
        let _ = self.line.0.send(Frame::new(self.id, false, encode(report)));
    }

    /// A failure that the next request would meet too asks for a new worker.
    pub fn finish(self, last: Result<Report, ApiError>, health: Result<(), ApiError>) {
        let lasting = last
            .as_ref()
            .err()
            .filter(|error| error.is_lasting())
            .cloned();
        let _ = self.line.0.send(Frame::new(
            self.id,
            true,
            encode(&last.unwrap_or_else(Report::Failed)),
        ));
        if let Some(error) = lasting.or(health.err()) {
            self.line.notify(&Notice::Broken(error));
        }
    }
}

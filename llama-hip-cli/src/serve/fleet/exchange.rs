//! One request's dealings with its model, across the deaths of workers.

use std::sync::Arc;

use bytes::Bytes;

use super::link::Ticket;
use super::served::Served;
use super::supervisor::Fleet;
use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::memory::{Reservation, SMALL_BYTES, TASKS};
use crate::serve::metrics::Tally;
use crate::serve::record::Record;
use crate::serve::task::Report;

/// Until a worker has accepted a task, the task may be what kills it.
const UNACCEPTED_TRIES: u32 = 2;
const TRIES: u32 = 16;
const PARSED_IN_PLACE: usize = 64 << 10;
/// One number of a vector, and its text in the answer.
const NUMBER_BYTES: usize = 16;

pub struct Exchange {
    fleet: Arc<Fleet>,
    model: Arc<Served>,
    /// Kept for the next worker, until one begins to run it.
    task: Option<Bytes>,
    /// `None` inside for a small task.
    room: Result<Option<Arc<Reservation>>, ApiError>,
    ticket: Option<Ticket>,
    /// Of an embedding that is under way.
    vectors: Vec<Vec<f32>>,
    is_accepted: bool,
    tries: [u32; 2],
    tally: Tally,
}

/// A task keeps its room while it waits to be sent to a worker, even if its client has left.
struct CountedTask {
    bytes: Bytes,
    _room: Option<Arc<Reservation>>,
}

impl AsRef<[u8]> for CountedTask {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Exchange {
    /// Nothing is sent before the first [`next`](Self::next).
    pub fn new(fleet: Arc<Fleet>, model: Arc<Served>, task: Bytes, record: Record) -> Self {
        let tally = Tally::new(model.metrics.clone(), model.name(), record);
        let reserve = || TASKS.try_reserve(task.len()).map(Arc::new);
        let room = (task.len() > SMALL_BYTES).then(reserve).transpose();
        let counted = |room| {
            Bytes::from_owner(CountedTask {
                bytes: task,
                _room: room,
            })
        };
        Self {
            fleet,
            model,
            task: room.clone().ok().map(counted),
            room,
            ticket: None,
            vectors: Vec::new(),
            is_accepted: false,
            tries: [0; 2],
            tally,
        }
    }

    pub fn model(&self) -> &Served {
        &self.model
    }

    /// Counts `bytes` as unsent output, which the caller keeps for the answer.
    pub fn keep(&mut self, bytes: usize) -> Result<(), ApiError> {
        let kept = (self.ticket.as_ref()).map_or(Ok(()), |ticket| ticket.reports.keep(bytes));
        kept.inspect_err(|error| self.tally.note(&Report::Failed(error.clone()), true))
    }

    /// Must not be called after the last report.
    pub async fn next(&mut self) -> Result<Report, ApiError> {
        let (report, is_last) = self
            .receive_whole()
            .await
            .unwrap_or_else(|error| (Report::Failed(error), true));
        match &report {
            Report::Queued(_) => self.is_accepted = true,
            _ => self.task = None,
        }
        self.tally.note(&report, is_last);
        match report {
            Report::Failed(error) => Err(error),
            report => Ok(report),
        }
    }

    /// Joins the parts in which a large embedding comes.
    async fn receive_whole(&mut self) -> Result<(Report, bool), ApiError> {
        loop {
            match self.receive().await? {
                (Report::Vectors(vectors), _) => {
                    self.tally.note(&Report::Running, false);
                    self.keep(vectors.iter().map(Vec::len).sum::<usize>() * NUMBER_BYTES)?;
                    self.vectors.extend(vectors);
                }
                (Report::Measured(mut measured), is_last) => {
                    measured.vectors.splice(..0, self.vectors.drain(..));
                    return Ok((Report::Measured(measured), is_last));
                }
                other => return Ok(other),
            }
        }
    }

    async fn receive(&mut self) -> Result<(Report, bool), ApiError> {
        self.room.as_ref().map_err(ApiError::clone)?;
        let frame = loop {
            let ticket = match (&mut self.ticket, &self.task) {
                (Some(ticket), _) => ticket,
                (empty, Some(task)) => empty.insert(self.fleet.submit(&self.model, task).await?),
                (None, None) => return Err(ApiError::stopping()),
            };
            if let Some(frame) = ticket.reports.next().await? {
                break frame;
            }
            let error = ticket.ending();
            if !self.may_try_again() {
                return Err(error);
            }
            (self.ticket, self.vectors) = Default::default();
        };
        let (is_last, is_small) = (frame.is_last, frame.payload.len() <= PARSED_IN_PLACE);
        let parse = move || {
            serde_json::from_slice(&frame.payload).map_err(|error| {
                ApiError::internal(Problem::new(
                    format!("the model's answer cannot be read: {error}"),
                    "ask again",
                ))
            })
        };
        Ok((
            if is_small {
                parse()
            } else {
                blocking(parse).await
            }?,
            is_last,
        ))
    }

    fn may_try_again(&mut self) -> bool {
        let [unaccepted, all] = &mut self.tries;
        *unaccepted += u32::from(!std::mem::take(&mut self.is_accepted));
        *all += 1;
        self.task.is_some() && *unaccepted < UNACCEPTED_TRIES && *all < TRIES
    }
}

//! One request's dealings with its model, across the deaths of workers.

use std::sync::Arc;

use axum::body::Bytes;

use super::link::Ticket;
use super::served::Served;
use super::supervisor::Fleet;
use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::metrics::Tally;
use crate::serve::record::Record;
use crate::serve::task::Report;

/// Until a worker has accepted a task, the task may be what kills it.
const UNACCEPTED_TRIES: u32 = 2;
const TRIES: u32 = 16;
const PARSED_IN_PLACE: usize = 64 << 10;

pub struct Exchange {
    fleet: Arc<Fleet>,
    model: Arc<Served>,
    /// Kept for the next worker, until one begins to run it.
    task: Option<Bytes>,
    ticket: Option<Ticket>,
    is_accepted: bool,
    tries: [u32; 2],
    tally: Tally,
}

impl Exchange {
    /// Nothing is sent before the first [`next`](Self::next).
    pub fn new(fleet: Arc<Fleet>, model: Arc<Served>, task: Bytes, record: Record) -> Self {
        let tally = Tally::new(model.metrics.clone(), model.name(), record);
        Self {
            fleet,
            model,
            task: Some(task),
            ticket: None,
            is_accepted: false,
            tries: [0; 2],
            tally,
        }
    }

    pub fn model(&self) -> &Served {
        &self.model
    }

    /// Must not be called after the last report.
    pub async fn next(&mut self) -> Result<Report, ApiError> {
        let (report, is_last) = self
            .receive()
            .await
            .unwrap_or_else(|error| (Report::Failed(error), true));
        match &report {
            Report::Accepted => self.is_accepted = true,
            _ => self.task = None,
        }
        self.tally.note(&report, is_last);
        match report {
            Report::Failed(error) => Err(error),
            report => Ok(report),
        }
    }

    async fn receive(&mut self) -> Result<(Report, bool), ApiError> {
        let frame = loop {
            let ticket = match (&mut self.ticket, &self.task) {
                (Some(ticket), _) => ticket,
                (empty, Some(task)) => empty.insert(self.fleet.submit(&self.model, task).await?),
                (None, None) => return Err(ApiError::stopping()),
            };
            match ticket.next().await {
                Ok(frame) => break frame,
                Err(error) if !self.may_try_again() => return Err(error),
                Err(_) => self.ticket = None,
            }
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

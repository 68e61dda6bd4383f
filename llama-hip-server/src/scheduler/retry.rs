//! One request's reports, across the deaths of workers.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use llama_hip::Diagnostic;
use llama_hip::worker::memory::{Reservation, SMALL_BYTES};
use llama_hip::worker::{Report, RequestError, Submission, blocking};

use super::loading::Scheduler;
use super::model::ManagedModel;
use crate::executor::Reports;
use crate::memory::REQUESTS;

/// Until a worker has accepted a request, the request may be what kills it.
const UNACCEPTED_TRIES: u32 = 2;
const TRIES: u32 = 16;
const PARSED_IN_PLACE: usize = 64 << 10;
/// One number of a vector, and its text in the answer.
const NUMBER_BYTES: usize = 16;

struct Attempts {
    scheduler: Arc<Scheduler>,
    model: Arc<ManagedModel>,
    /// Kept for the next worker, until one begins to run it.
    request: Option<Bytes>,
    _memory: Option<Arc<Reservation>>,
    submission: Option<Submission>,
    /// Of an embedding that is under way.
    vectors: Vec<Vec<f32>>,
    is_accepted: bool,
    unaccepted_tries: u32,
    tries: u32,
}

/// A request keeps its memory while it waits to be sent to a worker, even if its client has left.
struct Counted(
    Bytes,
    #[expect(dead_code, reason = "held for its drop")] Option<Arc<Reservation>>,
);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn reports(scheduler: Arc<Scheduler>, model: Arc<ManagedModel>, request: Bytes) -> Reports {
    let reserve = || REQUESTS.try_reserve(request.len()).map(Arc::new);
    let memory = match (request.len() > SMALL_BYTES).then(reserve).transpose() {
        Ok(memory) => memory,
        Err(error) => return stream::iter([Err(error)]).boxed(),
    };
    let attempts = Attempts {
        scheduler,
        model,
        request: Some(Bytes::from_owner(Counted(request, memory.clone()))),
        _memory: memory,
        submission: None,
        vectors: Vec::new(),
        is_accepted: false,
        unaccepted_tries: 0,
        tries: 0,
    };
    stream::unfold(attempts, |mut attempts| async move {
        Some((attempts.next().await, attempts))
    })
    .boxed()
}

impl Attempts {
    /// The parts in which a large embedding comes are joined, so that it can start again on another worker.
    async fn next(&mut self) -> Result<Report, RequestError> {
        let mut report = self.receive().await?;
        match &mut report {
            Report::Queued(_) => self.is_accepted = true,
            Report::Vectors(vectors) => {
                let bytes = vectors.iter().map(Vec::len).sum::<usize>() * NUMBER_BYTES;
                self.submission
                    .iter()
                    .try_for_each(|it| it.reports.keep(bytes))?;
                self.vectors.append(vectors);
                return Ok(Report::Running);
            }
            Report::Pooled(output) => drop(output.vectors.splice(..0, self.vectors.drain(..))),
            Report::Failed(error) => return Err(error.clone()),
            _ => self.request = None,
        }
        Ok(report)
    }

    async fn receive(&mut self) -> Result<Report, RequestError> {
        let payload = loop {
            let submission = match (&mut self.submission, &self.request) {
                (Some(submission), _) => submission,
                (empty, Some(request)) => {
                    empty.insert(self.scheduler.enqueue(&self.model, request).await?)
                }
                (None, None) => return Err(RequestError::stopping()),
            };
            if let Some(frame) = submission.reports.next().await? {
                break frame.payload;
            }
            let error = submission.ending();
            if !self.may_try_again() {
                return Err(error);
            }
            (self.submission, self.vectors) = Default::default();
        };
        let is_small = payload.len() <= PARSED_IN_PLACE;
        let parse = move || {
            serde_json::from_slice(&payload).map_err(|error| {
                let cause = format!("the model's answer cannot be read: {error}");
                RequestError::internal(Diagnostic::new(cause, "ask again"))
            })
        };
        if is_small {
            parse()
        } else {
            blocking(parse).await
        }
    }

    fn may_try_again(&mut self) -> bool {
        self.unaccepted_tries += u32::from(!std::mem::take(&mut self.is_accepted));
        self.tries += 1;
        self.request.is_some() && self.unaccepted_tries < UNACCEPTED_TRIES && self.tries < TRIES
    }
}

//! One call's way to a worker, and its answers' way back.

use std::convert::Infallible;

use bytes::Bytes;

use super::restarter::Restarter;
use crate::engine::{Place, Prepared};
use crate::worker::direct::Answer;
use crate::worker::error::RequestError;
use crate::worker::memory::Outboxes;
use crate::worker::supervisor::Submission;
use crate::{Cancel, Error, Event, Result};

/// These are emptied as they fill, and no reply outgrows its context.
static ANSWERS: Outboxes = Outboxes::new(usize::MAX / 2, usize::MAX / 2);

/// What the caller blocks for.
pub(super) enum Outcome {
    Queued(Prepared),
    Result(String),
}

pub(super) struct PendingCall {
    pub(super) payload: Bytes,
    pub(super) cancel: Cancel,
    /// `None` once it has been given.
    pub(super) outcome: Option<flume::Sender<Result<Outcome>>>,
    pub(super) generation: Option<Generation>,
}

pub(super) struct Generation {
    pub(super) events: flume::Sender<Result<Event>>,
    /// Dropped when it leaves the worker's queue.
    pub(super) queued: Option<flume::Sender<Infallible>>,
    pub(super) place: Place,
}

/// How a call to one worker ended.
enum Ending {
    Answered(Answer),
    /// The worker had died before it.
    Unheard(RequestError),
}

impl PendingCall {
    pub(super) async fn run(mut self, restarter: &Restarter) {
        let mut ending = self.try_once(restarter).await;
        if matches!(ending, Ok(Ending::Unheard(_))) && !restarter.is_shut_down() {
            ending = self.try_once(restarter).await;
        }
        let last = match ending {
            Ok(Ending::Answered(Answer::Result(result))) => {
                return self.give(Ok(Outcome::Result(result)));
            }
            Ok(Ending::Answered(Answer::Event(done))) => Ok(done),
            _ if restarter.is_shut_down() => Err(Error::Unloaded),
            Ok(Ending::Answered(Answer::Failed(error)) | Ending::Unheard(error)) => {
                Err(error.into())
            }
            Ok(Ending::Answered(_)) => Err(Error::internal("the worker gave no last answer")),
            Err(error) => Err(error),
        };
        let events = self
            .generation
            .take()
            .map(|Generation { events, place, .. }| {
                drop(place);
                events
            });
        match last {
            Err(error) if self.outcome.is_some() => self.give(Err(error)),
            last => _ = events.map(|events| events.send(last)),
        }
    }

    fn give(&mut self, outcome: Result<Outcome>) {
        _ = self.outcome.take().map(|caller| caller.send(outcome));
    }

    async fn try_once(&mut self, restarter: &Restarter) -> Result<Ending> {
        // A live worker is asked even for a cancelled call, so that it ends as it would in this process.
        let worker = tokio::select! {
            biased;
            worker = restarter.worker() => worker?,
            () = self.cancel.cancelled() => return Err(Error::Cancelled),
        };
        let Some(mut submission) = worker.submit(&self.payload, &ANSWERS) else {
            return Ok(Ending::Unheard(RequestError::stopping()));
        };
        let ending = self.follow(&mut submission).await?;
        if matches!(&ending, Ending::Answered(Answer::Failed(error)) if error.needs_new_worker()) {
            worker.close();
        }
        Ok(ending)
    }

    async fn follow(&mut self, submission: &mut Submission) -> Result<Ending> {
        let (cancel, mut is_received, mut is_stopping) = (self.cancel.clone(), false, false);
        let mut cancelled = std::pin::pin!(cancel.cancelled());
        loop {
            let frame = tokio::select! {
                biased;
                () = &mut cancelled, if !is_stopping => {
                    is_stopping = true;
                    submission.stop();
                    continue;
                }
                frame = submission.reports.next() => frame?,
            };
            let Some(frame) = frame else {
                return match is_received {
                    true => Err(submission.ending().into()),
                    false => Ok(Ending::Unheard(submission.ending())),
                };
            };
            is_received = true;
            let answer = serde_json::from_slice(&frame.payload).map_err(Error::garbled)?;
            match (answer, &mut self.generation) {
                (answer, _) if frame.is_last => return Ok(Ending::Answered(answer)),
                (Answer::Queued(prepared), _) => self.give(Ok(Outcome::Queued(prepared))),
                (Answer::Running, Some(generation)) => generation.queued = None,
                (Answer::Event(event), Some(generation)) => _ = generation.events.send(Ok(event)),
                _ => {}
            }
        }
    }
}

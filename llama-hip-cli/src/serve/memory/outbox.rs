//! Output on its way to clients.
//!
//! A model never waits for a reader, since that would hold a slot. So what is unread is counted, and
//! past the limit the request that has the most loses it and fails.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use axum::http::StatusCode;
use bytes::Bytes;

use super::sizes::MIB;
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::wire::Frame;

/// A frame's place in its queue, and its allocation's own cost.
const FRAME_BYTES: usize = 128;

pub struct Outboxes {
    limit: usize,
    /// For the frames of one request.
    backlog_limit: usize,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    bytes: usize,
    last_id: u64,
    boxes: BTreeMap<u64, Contents>,
}

#[derive(Default)]
struct Contents {
    frames: VecDeque<Frame>,
    backlog: usize,
    /// What is left of a finished answer.
    answer: Bytes,
    /// That answer, or what the reader has collected for one.
    kept: usize,
    is_closed: bool,
    failure: Option<ApiError>,
    reader: Option<Waker>,
}

/// One request's output.
pub struct Outbox {
    all: &'static Outboxes,
    id: u64,
}

pub struct OutboxSender {
    all: &'static Outboxes,
    id: u64,
}

impl Outboxes {
    pub const fn new(limit: usize, backlog_limit: usize) -> Self {
        Self {
            limit,
            backlog_limit,
            ledger: Mutex::new(Ledger {
                bytes: 0,
                last_id: 0,
                boxes: BTreeMap::new(),
            }),
        }
    }

    /// For a worker's reports.
    pub fn channel(&'static self) -> (OutboxSender, Outbox) {
        let outbox = self.open();
        let id = outbox.id;
        (OutboxSender { all: self, id }, outbox)
    }

    /// For a finished answer, which [`Outbox::next_piece`] gives out.
    pub fn hold(&'static self, answer: Bytes) -> Result<Outbox, ApiError> {
        let outbox = self.open();
        self.change(outbox.id, |contents| {
            (contents.kept, contents.answer) = (answer.len(), answer)
        })?;
        Ok(outbox)
    }

    fn open(&'static self) -> Outbox {
        let mut ledger = self.ledger();
        ledger.last_id += 1;
        let id = ledger.last_id;
        ledger.boxes.insert(id, Contents::default());
        Outbox { all: self, id }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the outbox is gone or has been emptied, before the change or because of it.
    fn change<T>(&self, id: u64, change: impl FnOnce(&mut Contents) -> T) -> Result<T, ApiError> {
        let mut ledger = self.ledger();
        let contents = ledger.usable(id)?;
        let (before, result) = (contents.bytes(), change(contents));
        let after = contents.bytes();
        ledger.bytes = ledger.bytes + after - before;
        while ledger.bytes > self.limit {
            let boxes = ledger.boxes.values_mut();
            let Some(largest) = boxes.max_by_key(|contents| contents.bytes()) else {
                break;
            };
            let bytes = largest.bytes();
            largest.fail(self.overflow(bytes));
            ledger.bytes -= bytes;
            ledger.usable(id)?;
        }
        Ok(result)
    }

    fn overflow(&self, bytes: usize) -> ApiError {
        let limit = self.limit / MIB;
        let fix = "ask for fewer answers, log-probabilities or vectors at once, or for a stream";
        if bytes > self.limit {
            let problem = Problem::new(format!("the answer would take over {limit} MiB"), fix);
            return ApiError::new(StatusCode::BAD_REQUEST, "answer_too_large", problem);
        }
        let cause = format!("unread answers fill their {limit} MiB, and this was the largest");
        ApiError::overloaded(Problem::new(cause, format!("try again later, or {fix}")))
    }

    fn unread(&self) -> ApiError {
        let problem = Problem::new(
            format!(
                "{} MiB of the answer were not read",
                self.backlog_limit / MIB
            ),
            "read a stream as it comes",
        );
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "client_too_slow", problem)
    }
}

impl Ledger {
    fn usable(&mut self, id: u64) -> Result<&mut Contents, ApiError> {
        let contents = self.boxes.get_mut(&id).ok_or_else(ApiError::stopping)?;
        contents.failure.clone().map_or(Ok(contents), Err)
    }
}

impl Contents {
    fn bytes(&self) -> usize {
        self.backlog + self.kept
    }

    fn fail(&mut self, error: ApiError) {
        self.wake();
        *self = Self {
            failure: Some(error),
            ..Self::default()
        };
    }

    fn wake(&mut self) {
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl OutboxSender {
    /// Says whether more is wanted.
    pub fn send(&self, frame: Frame) -> bool {
        let sent = self.all.change(self.id, |contents| {
            if contents.backlog > self.all.backlog_limit {
                contents.fail(self.all.unread());
                return false;
            }
            contents.backlog += frame.payload.len() + FRAME_BYTES;
            contents.frames.push_back(frame);
            contents.wake();
            true
        });
        sent.unwrap_or(false)
    }
}

impl Drop for OutboxSender {
    fn drop(&mut self) {
        let _ = self.all.change(self.id, |contents| {
            contents.is_closed = true;
            contents.wake();
        });
    }
}

impl Outbox {
    /// `None` once the sender has gone.
    pub async fn next(&mut self) -> Result<Option<Frame>, ApiError> {
        // One with a backlog must leave other connections their turns.
        tokio::task::coop::consume_budget().await;
        poll_fn(|context| {
            let next = self.all.change(self.id, |contents| {
                let Some(frame) = contents.frames.pop_front() else {
                    contents.reader = Some(context.waker().clone());
                    return contents.is_closed.then_some(None);
                };
                contents.backlog -= frame.payload.len() + FRAME_BYTES;
                Some(Some(frame))
            });
            next.transpose().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Counts `bytes` more, until this is dropped.
    pub fn keep(&self, bytes: usize) -> Result<(), ApiError> {
        self.all.change(self.id, |contents| contents.kept += bytes)
    }

    /// A copy, since a slice would keep the whole answer alive. Empty at the end.
    pub fn next_piece(&self, most: usize) -> Result<Bytes, ApiError> {
        self.all.change(self.id, |Contents { answer, .. }| {
            Bytes::copy_from_slice(&answer.split_to(most.min(answer.len())))
        })
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let mut ledger = self.all.ledger();
        ledger.bytes -= ledger.boxes.remove(&self.id).map_or(0, |it| it.bytes());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn frame(bytes: usize) -> Frame {
        Frame::new(1, false, vec![0; bytes - FRAME_BYTES].into())
    }

    /// Whether there was a frame, or the error's code.
    fn next(outbox: &mut Outbox) -> Option<Result<bool, String>> {
        let next = outbox.next().now_or_never()?;
        Some(next.map(|it| it.is_some()).map_err(|error| error.code))
    }

    #[test]
    fn a_reader_that_keeps_up_gets_any_amount_and_one_that_stops_is_cut_off() {
        static ALL: Outboxes = Outboxes::new(10_000, 2000);
        let (sender, mut outbox) = ALL.channel();
        for _ in 0..100 {
            assert_eq!(next(&mut outbox), None);
            assert!(sender.send(frame(3000)));
            assert_eq!(next(&mut outbox), Some(Ok(true)));
        }
        let sent = [(); 5].map(|()| sender.send(frame(1000)));
        assert_eq!(sent, [true, true, true, false, false]);
        assert_eq!(ALL.ledger().bytes, 0);
        assert_eq!(next(&mut outbox), Some(Err("client_too_slow".into())));
    }

    #[test]
    fn past_the_limit_only_the_largest_fails() {
        static ALL: Outboxes = Outboxes::new(10_000, 10_000);
        let (answer, (sender, mut stream)) =
            (ALL.hold(vec![7; 6000].into()).unwrap(), ALL.channel());
        assert_eq!(answer.next_piece(5999).unwrap().len(), 5999);
        assert!(sender.send(frame(4001)));
        assert_eq!(answer.next_piece(1).unwrap_err().code, "overloaded");
        drop(sender);
        assert_eq!(next(&mut stream), Some(Ok(true)));
        assert_eq!(next(&mut stream), Some(Ok(false)));
        assert_eq!(stream.keep(10_001).unwrap_err().code, "answer_too_large");
        drop((answer, stream));
        let ledger = ALL.ledger();
        assert_eq!((ledger.bytes, ledger.boxes.len()), (0, 0));
    }
}

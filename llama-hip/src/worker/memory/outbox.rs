//! Output on its way to clients.
//!
//! A model never waits for a reader, since that would hold a slot. So what is unread is counted, and
//! past the limit the request that has the most loses it and fails.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard};
use std::task::{Poll, Waker};

use bytes::Bytes;

use super::sizes::MIB;
use crate::Diagnostic;
use crate::lock::lock;
use crate::worker::error::{ErrorKind, RequestError};
use crate::worker::wire::Frame;

/// A frame's place in its queue, and its allocation's own cost.
const FRAME_BYTES: usize = 128;

pub struct Outboxes {
    limit: usize,
    /// For the frames of one request.
    backlog_limit: usize,
    accounts: Mutex<Accounts>,
}

struct Accounts {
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
    failure: Option<RequestError>,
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
            accounts: Mutex::new(Accounts {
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
    pub fn hold(&'static self, answer: Bytes) -> Result<Outbox, RequestError> {
        let outbox = self.open();
        self.change(outbox.id, |contents| {
            (contents.kept, contents.answer) = (answer.len(), answer)
        })?;
        Ok(outbox)
    }

    /// For what a reader only [keeps](Outbox::keep).
    pub fn open(&'static self) -> Outbox {
        let mut accounts = self.accounts();
        accounts.last_id += 1;
        let id = accounts.last_id;
        accounts.boxes.insert(id, Contents::default());
        Outbox { all: self, id }
    }

    fn accounts(&self) -> MutexGuard<'_, Accounts> {
        lock(&self.accounts)
    }

    /// Fails if the outbox is gone or has been emptied, before the change or because of it.
    fn change<T>(
        &self,
        id: u64,
        change: impl FnOnce(&mut Contents) -> T,
    ) -> Result<T, RequestError> {
        let mut accounts = self.accounts();
        let contents = accounts.usable(id)?;
        let (before, result) = (contents.bytes(), change(contents));
        let after = contents.bytes();
        accounts.bytes = accounts.bytes + after - before;
        while accounts.bytes > self.limit {
            let boxes = accounts.boxes.values_mut();
            let Some(largest) = boxes.max_by_key(|contents| contents.bytes()) else {
                break;
            };
            let bytes = largest.bytes();
            largest.fail(self.overflow(bytes));
            accounts.bytes -= bytes;
            accounts.usable(id)?;
        }
        Ok(result)
    }

    fn overflow(&self, bytes: usize) -> RequestError {
        let limit = self.limit / MIB;
        let fix = "ask for fewer answers, log-probabilities or vectors at once, or for a stream";
        if bytes > self.limit {
            let problem = Diagnostic::new(format!("the answer would take over {limit} MiB"), fix);
            return RequestError::new(ErrorKind::AnswerTooLarge, problem);
        }
        let cause = format!("unread answers fill their {limit} MiB, and this was the largest");
        RequestError::new(
            ErrorKind::Overloaded,
            Diagnostic::new(cause, format!("try again later, or {fix}")),
        )
    }

    fn unread(&self) -> RequestError {
        let problem = Diagnostic::new(
            format!(
                "{} MiB of the answer were not read",
                self.backlog_limit / MIB
            ),
            "read a stream as it comes",
        );
        RequestError::new(ErrorKind::AnswerNotRead, problem)
    }
}

impl Accounts {
    fn usable(&mut self, id: u64) -> Result<&mut Contents, RequestError> {
        let contents = self.boxes.get_mut(&id).ok_or_else(RequestError::stopping)?;
        contents.failure.clone().map_or(Ok(contents), Err)
    }
}

impl Contents {
    fn bytes(&self) -> usize {
        self.backlog + self.kept
    }

    fn fail(&mut self, error: RequestError) {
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
    pub async fn next(&mut self) -> Result<Option<Frame>, RequestError> {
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
    pub fn keep(&self, bytes: usize) -> Result<(), RequestError> {
        self.all.change(self.id, |contents| contents.kept += bytes)
    }

    /// A copy, since a slice would keep the whole answer alive. Empty at the end.
    pub fn next_piece(&self, most: usize) -> Result<Bytes, RequestError> {
        self.all.change(self.id, |Contents { answer, .. }| {
            Bytes::copy_from_slice(&answer.split_to(most.min(answer.len())))
        })
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let mut accounts = self.all.accounts();
        accounts.bytes -= accounts.boxes.remove(&self.id).map_or(0, |it| it.bytes());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn frame(bytes: usize) -> Frame {
        Frame::new(1, false, vec![0; bytes - FRAME_BYTES].into())
    }

    /// Whether there was a frame, or the error's kind.
    fn next(outbox: &mut Outbox) -> Option<Result<bool, ErrorKind>> {
        let next = outbox.next().now_or_never()?;
        Some(next.map(|it| it.is_some()).map_err(|error| error.kind))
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
        assert_eq!(ALL.accounts().bytes, 0);
        assert_eq!(next(&mut outbox), Some(Err(ErrorKind::AnswerNotRead)));
    }

    #[test]
    fn past_the_limit_only_the_largest_fails() {
        static ALL: Outboxes = Outboxes::new(10_000, 10_000);
        let (answer, (sender, mut stream)) =
            (ALL.hold(vec![7; 6000].into()).unwrap(), ALL.channel());
        assert_eq!(answer.next_piece(5999).unwrap().len(), 5999);
        assert!(sender.send(frame(4001)));
        assert_eq!(
            answer.next_piece(1).unwrap_err().kind,
            ErrorKind::Overloaded
        );
        drop(sender);
        assert_eq!(next(&mut stream), Some(Ok(true)));
        assert_eq!(next(&mut stream), Some(Ok(false)));
        assert_eq!(
            stream.keep(10_001).unwrap_err().kind,
            ErrorKind::AnswerTooLarge
        );
        drop((answer, stream));
        let accounts = ALL.accounts();
        assert_eq!((accounts.bytes, accounts.boxes.len()), (0, 0));
    }
}

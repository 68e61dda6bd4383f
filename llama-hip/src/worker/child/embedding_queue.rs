//! Embedding and reranking use every thread, so they run in rounds. A round has a slice of the
//! oldest request, and as much again of those that have least left: short ones share their batches,
//! and never wait for the end of a large one.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::texts::{self, Texts};
use crate::Diagnostic;
use crate::lock::lock;
use crate::worker::PoolingOutput;
use crate::worker::error::RequestError;
use crate::{Cancel, Model};

/// The text of a slice: from about two batches, to as many as a fast device does in [`ROUND_TIME`].
const SLICE_BYTES: [usize; 2] = [4 << 10, 64 << 10];
const ROUND_TIME: Duration = Duration::from_millis(100);
/// So that a slice's vectors are a few megabytes at most.
const SLICE_TEXTS: usize = 256;

type Part = crate::Result<PoolingOutput>;

pub struct EmbeddingQueue {
    pub places: Semaphore,
    model: Model,
    /// Held for a round. It guards the bytes of the next one's slices.
    round: Arc<tokio::sync::Mutex<usize>>,
    waiting: Mutex<VecDeque<Pending>>,
}

/// What is left of a request, or a slice of it.
struct Pending {
    texts: Texts,
    cancel: Cancel,
    parts: UnboundedSender<(usize, Part)>,
}

/// A request's results, in the order of its texts. Dropping it takes the request off the queue.
pub struct Parts<'a> {
    queue: &'a EmbeddingQueue,
    parts: UnboundedReceiver<(usize, Part)>,
    texts_left: usize,
}

impl EmbeddingQueue {
    pub fn new(model: Model, waiting: usize) -> Self {
        Self {
            places: Semaphore::new(waiting + 1),
            model,
            round: Arc::new(SLICE_BYTES[0].into()),
            waiting: Mutex::default(),
        }
    }

    pub fn push(&self, texts: Texts, cancel: &Cancel) -> Parts<'_> {
        let ((sender, parts), texts_left) = (mpsc::unbounded_channel(), texts.len());
        self.waiting().push_back(Pending {
            texts,
            cancel: cancel.clone(),
            parts: sender,
        });
        Parts {
            queue: self,
            parts,
            texts_left,
        }
    }

    /// Without those that are done, or whose clients have gone.
    fn waiting(&self) -> MutexGuard<'_, VecDeque<Pending>> {
        let mut waiting = lock(&self.waiting);
        waiting.retain(|request| request.texts.len() > 0 && !request.parts.is_closed());
        waiting
    }

    fn next_round(&self, slice_bytes: usize) -> Vec<Pending> {
        let mut waiting = self.waiting();
        let mut requests = waiting.iter_mut();
        let oldest = requests.next();
        let mut others = Vec::from_iter(requests);
        others.sort_by_key(|request| request.texts.bytes());
        let mut slices = slice_off(others, slice_bytes);
        slices.extend(slice_off(oldest, slice_bytes));
        slices
    }
}

impl Parts<'_> {
    pub fn is_done(&self) -> bool {
        self.texts_left == 0
    }

    /// Whoever waits here starts the next round, which need not have any of its own texts.
    pub async fn next(&mut self) -> Result<Option<Part>, RequestError> {
        let lost = || RequestError::internal(Diagnostic::new("embedding ended with no answer", ""));
        while !self.is_done() {
            tokio::select! {
                biased;
                part = self.parts.recv() => {
                    let (texts, part) = part.ok_or_else(lost)?;
                    self.texts_left -= texts;
                    return Ok(Some(part));
                }
                mut round = Arc::clone(&self.queue.round).lock_owned() => {
                    let (model, slices) = (self.queue.model.clone(), self.queue.next_round(*round));
                    // The round lasts until the work has really stopped, even if its clients leave.
                    tokio::task::spawn_blocking(move || run_round(&model, slices, &mut round));
                }
            }
        }
        Ok(None)
    }
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        self.parts.close();
        drop(self.queue.waiting());
    }
}

/// Takes about `bytes` in all from the fronts of `requests`, in their order.
fn slice_off<'a>(
    requests: impl IntoIterator<Item = &'a mut Pending>,
    mut bytes: usize,
) -> Vec<Pending> {
    let (mut slices, mut count) = (Vec::new(), SLICE_TEXTS);
    for request in requests {
        if bytes == 0 || count == 0 {
            break;
        }
        let texts = request.texts.split_front(bytes, count);
        (bytes, count) = (bytes.saturating_sub(texts.bytes()), count - texts.len());
        slices.push(Pending {
            texts,
            cancel: request.cancel.clone(),
            parts: request.parts.clone(),
        });
    }
    slices
}

/// Also adapts `slice_bytes` to the device's speed.
fn run_round(model: &Model, mut slices: Vec<Pending>, slice_bytes: &mut usize) {
    let bytes: usize = slices.iter().map(|slice| slice.texts.bytes()).sum();
    let started = Instant::now();
    while let Some(key) = slices.first().map(|slice| slice.texts.batch_key.clone()) {
        let alike = slices.extract_if(.., |slice| slice.texts.batch_key == key);
        run_together(model, alike.collect());
    }
    let (time, [least, most]) = (started.elapsed(), SLICE_BYTES);
    if time > ROUND_TIME {
        let fitting = bytes as f64 * ROUND_TIME.div_duration_f64(time);
        *slice_bytes = (fitting as usize).clamp(least, *slice_bytes);
    } else if time < ROUND_TIME / 2 && bytes >= *slice_bytes {
        *slice_bytes = most.min(2 * *slice_bytes);
    }
}

fn run_together(model: &Model, slices: Vec<Pending>) {
    // No one of several can cancel their batch.
    let all = Vec::from_iter(slices.iter().map(|slice| &slice.texts));
    let shared = (all.len() > 1).then(|| texts::pool(model, &all, &Cancel::new()));
    let mut shared = shared.into_iter().flatten().flatten();
    for Pending {
        texts,
        cancel,
        parts,
    } in &slices
    {
        // After a failure each goes alone, so that only the one at fault gets an error.
        let part = shared.next().map(Ok);
        let part = part.unwrap_or_else(|| texts.pool_alone(model, cancel));
        let _ = parts.send((texts.len(), part));
    }
}

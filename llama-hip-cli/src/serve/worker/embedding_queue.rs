//! Embeddings use every thread, so requests take turns. Short ones that wait together share theirs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use llama_hip::{Cancel, EmbedOptions, Model};
use tokio::sync::{Semaphore, oneshot};

use crate::embed::KindName;
use crate::flags::Builder;
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::task::Measured;

/// The text of requests that share a turn, which no one of them can cancel: about two batches.
const SHARED_BYTES: usize = 4096;

/// Only requests that agree in this share a turn.
#[derive(Clone, Copy, PartialEq)]
pub struct Manner {
    pub truncates: bool,
    pub kind: Option<KindName>,
    pub dimensions: Option<usize>,
}

struct Request {
    texts: Vec<String>,
    manner: Manner,
    cancel: Cancel,
    answer: oneshot::Sender<llama_hip::Result<Measured>>,
}

pub struct EmbeddingQueue {
    pub places: Semaphore,
    model: Model,
    turn: Arc<tokio::sync::Mutex<()>>,
    waiting: Mutex<VecDeque<Request>>,
}

impl EmbeddingQueue {
    pub fn new(model: Model, waiting: usize) -> Self {
        Self {
            places: Semaphore::new(waiting + 1),
            model,
            turn: Arc::default(),
            waiting: Mutex::default(),
        }
    }

    /// Whoever gets the turn starts the oldest requests, which need not include its own.
    pub async fn embed(
        &self,
        texts: Vec<String>,
        manner: Manner,
        cancel: &Cancel,
    ) -> Result<llama_hip::Result<Measured>, ApiError> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting().push_back(Request {
            texts,
            manner,
            cancel: cancel.clone(),
            answer,
        });
        let lost = |_| ApiError::internal(Problem::new("embedding ended with no answer", ""));
        loop {
            tokio::select! {
                biased;
                answer = &mut answered => return answer.map_err(lost),
                turn = Arc::clone(&self.turn).lock_owned() => {
                    let (model, group) = (self.model.clone(), self.next_group());
                    // The turn lasts until the work has really stopped, even if its connection closes.
                    tokio::task::spawn_blocking(move || {
                        let _turn = turn;
                        answer_all(&model, group);
                    });
                }
            }
        }
    }

    /// Without those whose clients have gone.
    fn waiting(&self) -> MutexGuard<'_, VecDeque<Request>> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|request| !request.answer.is_closed());
        waiting
    }

    fn next_group(&self) -> Vec<Request> {
        let mut waiting = self.waiting();
        let (manner, mut bytes) = (waiting.front().map(|first| first.manner), 0);
        let sharing = waiting.iter().take_while(|request| {
            bytes += request
                .texts
                .iter()
                .map(|text| text.len() + 1)
                .sum::<usize>();
            bytes <= SHARED_BYTES && Some(request.manner) == manner
        });
        let count = sharing.count().max(1).min(waiting.len());
        waiting.drain(..count).collect()
    }
}

fn answer_all(model: &Model, group: Vec<Request>) {
    let embed = |requests: &[Request], options: EmbedOptions| {
        let texts = requests.iter().flat_map(|request| &request.texts);
        let Manner {
            truncates,
            kind,
            dimensions,
        } = requests[0].manner;
        let options = options
            .truncate(truncates)
            .with(kind.map(Into::into), EmbedOptions::kind)
            .with(dimensions, EmbedOptions::dimensions);
        let all = model.embed_with(texts, &options)?;
        let (mut vectors, mut counts) = (all.vectors.into_iter(), all.token_counts.into_iter());
        let own = |request: &Request| Measured {
            scores: Vec::new(),
            vectors: vectors.by_ref().take(request.texts.len()).collect(),
            tokens: counts.by_ref().take(request.texts.len()).sum(),
        };
        Ok(Vec::from_iter(requests.iter().map(own)))
    };
    let shared = (group.len() > 1).then(|| embed(&group, EmbedOptions::new()));
    let mut shared = shared.into_iter().flatten().flatten();
    for request in group {
        // After a failure each goes alone, so that only the one at fault gets an error.
        let answer = shared.next().map(Ok).unwrap_or_else(|| {
            let options = EmbedOptions::new().cancel(&request.cancel);
            embed(std::slice::from_ref(&request), options).map(|mut all| all.remove(0))
        });
        let _ = request.answer.send(answer);
    }
}

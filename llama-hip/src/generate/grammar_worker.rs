//! A chooser on a thread of its own, so that a slow grammar holds up no other request.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use super::token_chooser::{Chosen, TokenChooser};
use crate::{Error, Result, Token};

/// The arguments of [`TokenChooser::choose_along`]. It goes back with the result, so that its buffers last.
#[derive(Default)]
struct ChoiceRequest {
    /// One row after another.
    logits: Vec<f32>,
    draft: Vec<Token>,
    room: usize,
}

/// Its thread ends after the pick that is running when this is dropped.
pub(super) struct GrammarWorker {
    requests: Sender<ChoiceRequest>,
    results: Receiver<(ChoiceRequest, Vec<Result<Chosen>>)>,
    /// `None` while the thread has it.
    request: Option<ChoiceRequest>,
}

impl GrammarWorker {
    pub(super) fn spawn(mut chooser: Box<TokenChooser>) -> Result<Self> {
        let (requests, asked) = mpsc::channel::<ChoiceRequest>();
        let (answering, results) = mpsc::channel();
        let work = move || {
            for mut request in asked {
                let width = request.logits.len() / (request.draft.len() + 1);
                let mut rows: Vec<_> = request.logits.chunks_mut(width).collect();
                let picks = chooser.choose_along(&mut rows, &request.draft, request.room);
                if answering.send((request, picks)).is_ok() {
                    chooser.look_ahead();
                }
            }
        };
        let thread = std::thread::Builder::new().name("llama-hip matcher".into());
        thread.spawn(work).map_err(Error::no_thread)?;
        Ok(Self {
            requests,
            results,
            request: Some(ChoiceRequest::default()),
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.request.is_none()
    }

    pub(super) fn submit(&mut self, rows: &[&mut [f32]], draft: &[Token], room: usize) {
        let mut request = self.request.take().unwrap_or_default();
        request.logits.clear();
        (rows.iter()).for_each(|row| request.logits.extend_from_slice(row));
        draft.clone_into(&mut request.draft);
        request.room = room;
        // If the thread has died, `result` says so.
        let _ = self.requests.send(request);
    }

    /// `None` if there is none by `deadline`.
    pub(super) fn result(&mut self, deadline: Instant) -> Option<Vec<Result<Chosen>>> {
        match self
            .results
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok((request, picks)) => {
                self.request = Some(request);
                Some(picks)
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(vec![Err(Error::Constraint {
                reason: "its matcher stopped unexpectedly".into(),
            })]),
        }
    }
}

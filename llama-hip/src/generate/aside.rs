//! A picker on a thread of its own, so that a slow grammar holds up no other request.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use super::picker::{Pick, Picker};
use crate::{Error, Result, Token};

/// The arguments of [`Picker::pick_along`]. It goes back with the answer, so that its buffers last.
#[derive(Default)]
struct Question {
    /// One row after another.
    logits: Vec<f32>,
    draft: Vec<Token>,
    room: usize,
}

/// Its thread ends after the pick that is running when this is dropped.
pub(super) struct Aside {
    questions: Sender<Question>,
    answers: Receiver<(Question, Vec<Result<Pick>>)>,
    /// `None` while the thread has it.
    question: Option<Question>,
}

impl Aside {
    pub(super) fn spawn(mut picker: Box<Picker>) -> Result<Self> {
        let (questions, asked) = mpsc::channel::<Question>();
        let (answering, answers) = mpsc::channel();
        let work = move || {
            for mut question in asked {
                let width = question.logits.len() / (question.draft.len() + 1);
                let mut rows: Vec<_> = question.logits.chunks_mut(width).collect();
                let picks = picker.pick_along(&mut rows, &question.draft, question.room);
                if answering.send((question, picks)).is_ok() {
                    picker.look_ahead();
                }
            }
        };
        let thread = std::thread::Builder::new().name("llama-hip matcher".into());
        thread.spawn(work).map_err(Error::no_thread)?;
        Ok(Self {
            questions,
            answers,
            question: Some(Question::default()),
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.question.is_none()
    }

    pub(super) fn ask(&mut self, rows: &[&mut [f32]], draft: &[Token], room: usize) {
        let mut question = self.question.take().unwrap_or_default();
        question.logits.clear();
        (rows.iter()).for_each(|row| question.logits.extend_from_slice(row));
        draft.clone_into(&mut question.draft);
        question.room = room;
        // If the thread has died, `answer` says so.
        let _ = self.questions.send(question);
    }

    /// `None` if there is none by `deadline`.
    pub(super) fn answer(&mut self, deadline: Instant) -> Option<Vec<Result<Pick>>> {
        match self
            .answers
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok((question, picks)) => {
                self.question = Some(question);
                Some(picks)
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(vec![Err(Error::Constraint {
                reason: "its matcher stopped unexpectedly".into(),
            })]),
        }
    }
}

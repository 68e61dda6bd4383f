//! A picker on a thread of its own, so that a slow grammar holds up no other request.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use super::picker::{Pick, Picker};
use crate::{Error, Result};

/// Its thread ends after the pick that is running when this is dropped.
pub(super) struct Aside {
    questions: Sender<(Vec<f32>, usize)>,
    answers: Receiver<(Vec<f32>, Result<Pick>)>,
    /// The buffer for a row of logits. `None` while the thread has it.
    row: Option<Vec<f32>>,
}

impl Aside {
    pub(super) fn spawn(mut picker: Box<Picker>) -> Result<Self> {
        let (questions, asked) = mpsc::channel::<(Vec<f32>, usize)>();
        let (answering, answers) = mpsc::channel();
        let work = move || {
            for (mut row, room) in asked {
                let pick = picker.pick(&mut row, room);
                if answering.send((row, pick)).is_ok() {
                    picker.look_ahead();
                }
            }
        };
        let thread = std::thread::Builder::new().name("llama-hip matcher".into());
        thread.spawn(work).map_err(Error::no_thread)?;
        Ok(Self {
            questions,
            answers,
            row: Some(Vec::new()),
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.row.is_none()
    }

    pub(super) fn ask(&mut self, logits: &[f32], room: usize) {
        let mut row = self.row.take().unwrap_or_default();
        logits.clone_into(&mut row);
        // If the thread has died, `answer` says so.
        let _ = self.questions.send((row, room));
    }

    /// `None` if there is none by `deadline`.
    pub(super) fn answer(&mut self, deadline: Instant) -> Option<Result<Pick>> {
        match self
            .answers
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok((row, pick)) => {
                self.row = Some(row);
                Some(pick)
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(Error::Constraint {
                reason: "its matcher stopped unexpectedly".into(),
            })),
        }
    }
}

//! Reads a task, refuses one that has too much text, and has it wait for the memory to be prepared.

use std::sync::Arc;

use bytes::Bytes;
use llama_hip::Cancel;
use tokio::sync::OwnedSemaphorePermit;

use super::history;
use super::loaded::{Interest, Loaded};
use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::memory::{JsonSize, PREPARING, Reservation, SMALL_BYTES};
use crate::serve::task::Task;

/// The most that a byte takes while it is parsed, or marked, rendered and tokenized.
const COST_OF_BYTE: usize = 112;
/// How often a JSON value is copied on its way through a template.
const COPIES_OF_VALUE: usize = 4;
/// A task is spelt a little differently from its body, which was within the limit.
const SPELLING_BYTES: usize = SMALL_BYTES;

/// A task's right to the memory that preparing it takes.
pub struct Turn {
    _memory: Reservation,
    _place: OwnedSemaphorePermit,
}

impl Turn {
    /// Runs `work` on a thread, which keeps the turn until it has really stopped. Dropping the future asks it to.
    pub async fn run<T: Send + 'static>(
        self,
        loaded: &Arc<Loaded>,
        work: impl FnOnce(&Loaded, &Cancel) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let interest = Interest::default();
        self.run_with(loaded, &interest, work).await
    }

    /// The same for work that starts something, which goes on while `interest` lasts.
    pub async fn run_with<T: Send + 'static>(
        self,
        loaded: &Arc<Loaded>,
        interest: &Interest,
        work: impl FnOnce(&Loaded, &Cancel) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (loaded, cancel) = (Arc::clone(loaded), interest.0.clone());
        blocking(move || {
            let _turn = self;
            work(&loaded, &cancel)
        })
        .await
    }
}

pub async fn admit(loaded: &Arc<Loaded>, payload: Bytes) -> Result<(Task, Turn), ApiError> {
    let place = Arc::clone(&loaded.preparing).try_acquire_owned();
    let place = place.map_err(|_| {
        ApiError::busy(Problem::new(
            "too many requests are being prepared",
            "try again later, or raise --queue",
        ))
    })?;
    let memory = PREPARING.reserve(payload.len() * COST_OF_BYTE).await;
    let model = loaded.model.clone();
    let (task, size) = blocking(move || {
        let _memory = memory;
        let (mut task, size) = read(&payload)?;
        history::mend(&mut task, &model);
        Ok((task, size))
    })
    .await?;
    let cost = size.text * COST_OF_BYTE + size.structure * COPIES_OF_VALUE;
    let turn = Turn {
        _memory: PREPARING.reserve(cost).await,
        _place: place,
    };
    Ok((task, turn))
}

/// Also gives the size of all that is no picture.
fn read(payload: &[u8]) -> Result<(Task, JsonSize), ApiError> {
    let mut task: Task = serde_json::from_slice(payload)
        .map_err(|error| ApiError::malformed(&format!("cannot be passed on: {error}")))?;
    let messages = task.chat_mut().map_or(&[][..], |chat| &chat.messages);
    let pictures = messages.iter().flat_map(|message| &message.pictures);
    let base64 = pictures.map(|(_, picture)| picture.bytes().len().div_ceil(3) * 4);
    let text = payload.len().saturating_sub(base64.sum());
    let mut size = JsonSize {
        text: text.saturating_sub(SPELLING_BYTES),
        structure: 0,
    };
    size.check()?;
    // Arguments are JSON in a string, and are parsed too.
    let calls = messages.iter().flat_map(|message| &message.tool_calls);
    let jsons = calls.map(|call| call.arguments.as_bytes()).chain([payload]);
    size.structure = jsons.map(|json| JsonSize::of(json).structure).sum();
    size.check()?;
    Ok((task, JsonSize { text, ..size }))
}

//! Reads a request, refuses one that has too much text, and has it wait for the memory to be prepared.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::history_repair;
use super::loaded::Loaded;
use crate::Cancel;
use crate::Diagnostic;
use crate::background::CancelOnDrop;
use crate::worker::blocking::blocking;
use crate::worker::error::{ErrorKind, RequestError};
use crate::worker::memory::{JsonSize, MIB, Pool, Reservation, SMALL_BYTES};
use crate::worker::request::Request;

/// Reading a request, rendering it and tokenizing it.
static PREPARING: Pool = Pool::new(8 * MIB, 64 * MIB, 448 * MIB);

/// The most that a byte takes while it is parsed, or marked, rendered and tokenized.
const COST_OF_BYTE: usize = 112;
/// How often a JSON value is copied on its way through a template.
const COPIES_OF_VALUE: usize = 4;
/// A request is spelt a little differently from its body, which was within the limit.
const SPELLING_BYTES: usize = SMALL_BYTES;

/// A request's right to the memory that preparing it takes.
pub struct Permit {
    _memory: Reservation,
    _place: OwnedSemaphorePermit,
}

impl Permit {
    /// Runs `work` on a thread, which keeps the permit until it has really stopped. Dropping the future asks it to.
    pub async fn run<T: Send + 'static>(
        self,
        loaded: &Arc<Loaded>,
        work: impl FnOnce(&Loaded, &Cancel) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let cancel_on_drop = CancelOnDrop::new(Cancel::new());
        self.run_with(loaded, &cancel_on_drop, work).await
    }

    /// The same for work that starts something, which goes on while `cancel_on_drop` lasts.
    pub async fn run_with<T: Send + 'static>(
        self,
        loaded: &Arc<Loaded>,
        cancel_on_drop: &CancelOnDrop,
        work: impl FnOnce(&Loaded, &Cancel) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let (loaded, cancel) = (Arc::clone(loaded), cancel_on_drop.flag.clone());
        blocking(move || {
            let _permit = self;
            work(&loaded, &cancel)
        })
        .await
    }
}

pub async fn admit(
    loaded: &Arc<Loaded>,
    payload: Bytes,
) -> Result<(Request, Permit), RequestError> {
    let place = Arc::clone(&loaded.preparing).try_acquire_owned();
    let place =
        place.map_err(|_| RequestError::queue_full("too many requests are being prepared"))?;
    let memory = PREPARING.reserve(payload.len() * COST_OF_BYTE).await;
    let model = loaded.model.clone();
    let (request, size) = blocking(move || {
        let _memory = memory;
        let (mut request, size) = read(&payload)?;
        history_repair::mend(&mut request, &model);
        Ok::<_, RequestError>((request, size))
    })
    .await?;
    let cost = size.text * COST_OF_BYTE + size.structure * COPIES_OF_VALUE;
    let permit = Permit {
        _memory: PREPARING.reserve(cost).await,
        _place: place,
    };
    Ok((request, permit))
}

/// Also gives the size of all that is no picture.
fn read(payload: &[u8]) -> Result<(Request, JsonSize), RequestError> {
    let mut request: Request = serde_json::from_slice(payload).map_err(|error| {
        let cause = format!("the body cannot be passed on: {error}");
        RequestError::new(
            ErrorKind::Malformed,
            Diagnostic::new(cause, "nest it less deeply"),
        )
    })?;
    let messages = request.chat_mut().map_or(&[][..], |chat| &chat.messages);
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
    Ok((request, JsonSize { text, ..size }))
}

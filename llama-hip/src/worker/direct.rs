//! What an `Engine` and its worker say to each other. Unlike a server's requests, these are the
//! program's own calls, so nothing in them is mended or limited.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::RequestError;
use crate::device::WholePlacement;
use crate::engine::{Prepared, Task};
use crate::model::{Facts, Method};
use crate::{Event, Placement};

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Describe,
    Generate(Box<Task>),
    Method(Method, Value),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// From here on the call may be what ends the worker, and so is not sent to another.
    Received,
    Queued(Prepared),
    /// It has left the queue.
    Running,
    Event(Event),
    /// As JSON.
    Result(String),
    Failed(RequestError),
}

impl From<RequestError> for Answer {
    fn from(error: RequestError) -> Self {
        Self::Failed(error)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub(super) facts: Facts,
    /// The engine's, if it has one.
    #[serde(with = "WholePlacement")]
    pub(super) placement: Placement,
    pub(super) context_size: usize,
}

//! What a worker says of a request, and of itself.

use std::collections::HashMap;
use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};

use super::error::RequestError;
use crate::device::Allocation;
use crate::{Event, Output, Token};

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// A generation has been rendered, compiled and queued, so it will not be refused.
    /// With the tokens of its first prompt.
    Queued(usize),
    /// It has left the queue.
    Running,
    /// A token's bytes, once, before the first log-probability that names it.
    Spelling(Token, Vec<u8>),
    /// Of the choice with this index.
    Event(usize, Event),
    /// Without the prompt and the log-probabilities.
    Ended(usize, Box<Output>),
    /// Some of an embedding's vectors, ahead of the rest in `Pooled`.
    Vectors(Vec<Vec<f32>>),
    Pooled(PoolingOutput),
    TokenCount(usize),
    Inspected(Inspected),
    Failed(RequestError),
}

/// The embeddings or the scores of some texts.
#[derive(Default, Serialize, Deserialize)]
pub struct PoolingOutput {
    pub tokens: usize,
    pub vectors: Vec<Vec<f32>>,
    pub scores: Vec<f32>,
    /// The scores, from 0 to 1.
    pub relevance: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Inspected {
    pub text: String,
    pub tokens: Vec<Token>,
    /// The bytes of each of those tokens, if they were asked for.
    pub spellings: HashMap<Token, Vec<u8>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerInfo {
    pub backend: String,
    pub has_engine: bool,
    pub placement: Allocation,
    pub devices: super::devices::DeviceReport,
    /// The RPC servers that it keeps to itself.
    pub servers: Vec<SocketAddrV4>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct MemoryUse {
    pub bytes: u64,
    pub mapped: u64,
}

impl From<RequestError> for Report {
    fn from(error: RequestError) -> Self {
        Self::Failed(error)
    }
}

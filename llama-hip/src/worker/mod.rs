//! A model in a process of its own, so that a fault of the GPU or of llama.cpp costs only that process.
//!
//! | Module | Runs in | Job |
//! |---|---|---|
//! | `config`, `request`, `report`, `direct`, `error` | both | What crosses between the processes |
//! | `wire` | both | Its framing, on a loopback connection |
//! | `supervisor` | the parent | Starts the worker, hands it requests, and notices its crash or hang |
//! | `client` | the parent | An `Engine`'s use of those, as the server's scheduler is the server's |
//! | `child` | the worker | Loads the model and runs the requests |
//! | `memory` | both | Bounds on what requests and unread reports hold |
//!
//! This module is internal to the llama-hip family: any release may change it.

#![allow(missing_docs, missing_debug_implementations, reason = "internal")]

mod blocking;
mod child;
mod client;
mod config;
mod devices;
mod direct;
mod error;
mod error_codec;
pub mod memory;
mod report;
mod request;
mod supervisor;
mod wire;

pub use self::blocking::blocking;
pub use self::child::{run, run_if_worker};
pub use self::config::{DryRun, LoadLimits, WorkerConfig};
pub use self::error::{ErrorKind, RequestError};
pub use self::report::{Inspected, MemoryUse, PoolingOutput, Report, WorkerInfo};
pub use self::request::{
    ChatRequest, Embedding, Generation, GenerationSettings, Input, Inspection, Passage, Request,
    Reranking, Tokenization,
};
pub use self::supervisor::{Launch, Submission, Supervisor, WorkerCommand, WorkerHandle};
pub use self::wire::encode;
pub use crate::constraint::ConstraintSpec;
pub use crate::device::Allocation;
pub use crate::generate::TokenOrMarkup;

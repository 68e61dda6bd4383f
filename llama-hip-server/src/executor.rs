//! The boundary between HTTP and execution. Nothing above it knows of processes, and nothing below it of HTTP.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use llama_hip::worker::{Report, Request, RequestError, WorkerInfo};
use tokio::time::Instant;

/// Read it up to a request's last report, or to an error. Dropping it cancels the request.
pub type Reports = BoxStream<'static, Result<Report, RequestError>>;

/// Runs requests on one model.
pub trait Executor: Send + Sync {
    /// May take as long as serialising the request does. Nothing runs until the reports are read.
    fn submit(&self, request: &Request) -> Reports;

    fn status(&self) -> Status;

    fn load(&self) -> BoxFuture<'_, Result<(), RequestError>>;

    /// Lets its requests finish first. Those that come meanwhile wait, and then load it again.
    fn unload(&self) -> BoxFuture<'_, ()>;

    /// Stands in for the idle timeout of a loaded model, until it is unloaded.
    fn keep_alive(&self, time: Duration);

    /// Unloads it for good, once its requests have finished.
    fn retire(self: Arc<Self>);
}

#[derive(Clone, Default)]
pub struct Status {
    /// Set while the model takes requests.
    pub ready: Option<Ready>,
    /// From its latest load, even if it has been unloaded since.
    pub info: Option<WorkerInfo>,
    pub is_loading: bool,
    pub last_failure: Option<RequestError>,
    pub failures_in_a_row: u32,
    /// Set from a failure until the next load that works.
    pub next_try: Option<Instant>,
    pub loads: u64,
    /// The loads that followed a failure.
    pub restarts: u64,
    pub failures: u64,
}

#[derive(Clone, Copy)]
pub struct Ready {
    pub process_id: Option<u32>,
    pub memory_bytes: u64,
    /// If no other request comes. `None` is never.
    pub unloads_in: Option<Duration>,
}

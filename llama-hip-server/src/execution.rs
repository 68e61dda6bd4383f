//! One request from its submission to its last report, with its metrics and the memory that its answer holds.

use std::sync::Arc;

use futures_util::StreamExt;
use llama_hip::worker::memory::Outbox;
use llama_hip::worker::{Report, Request, RequestError};

use crate::error::ApiError;
use crate::executor::Reports;
use crate::memory::OUTPUT;
use crate::metrics::{Metrics, RequestMetrics};
use crate::models::ServedModel;
use crate::request_log::RequestLog;

/// Dropping it cancels the request.
pub struct Execution {
    pub model: Arc<ServedModel>,
    reports: Reports,
    kept: Outbox,
    metrics: RequestMetrics,
}

impl Execution {
    /// Nothing runs before the first [`next`](Self::next).
    pub fn new(
        model: Arc<ServedModel>,
        request: &Request,
        metrics: Arc<Metrics>,
        log: RequestLog,
    ) -> Self {
        Self {
            metrics: RequestMetrics::new(metrics, &model.name, request, log),
            reports: model.executor.submit(request),
            kept: OUTPUT.open(),
            model,
        }
    }

    /// Counts `bytes` as unsent output, which the caller keeps for the answer.
    pub fn keep(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.kept.keep(bytes).map_err(|error| self.fail(error))
    }

    /// Must not be called after the last report.
    pub async fn next(&mut self) -> Result<Report, ApiError> {
        let report = self.reports.next().await;
        let report = report.unwrap_or_else(|| Err(RequestError::stopping()));
        let report = report.map_err(|error| self.fail(error))?;
        // What it has kept may have been evicted meanwhile.
        self.keep(0)?;
        self.metrics.note(&report);
        Ok(report)
    }

    fn fail(&mut self, error: RequestError) -> ApiError {
        let error = ApiError::from(error);
        self.metrics.end(error.code);
        error
    }
}

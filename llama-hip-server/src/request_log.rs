//! A request's line in the log. It holds nothing from the body but counts.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;

use super::error::ApiError;

const PATH_CHARACTERS: usize = 100;

/// The line is written when the last clone is dropped: for a stream, at its end.
#[derive(Clone)]
pub struct RequestLog(Arc<Mutex<Line>>);

struct Line {
    request: String,
    started: Instant,
    status: Option<u16>,
    details: String,
}

impl RequestLog {
    pub fn add(&self, details: &str) {
        self.edit(|line| line.details += details);
    }

    fn edit(&self, change: impl FnOnce(&mut Line)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

pub async fn keep(mut request: Request, next: Next) -> Response {
    let record = RequestLog(Arc::new(Mutex::new(Line {
        request: format!(
            "{:.10} {:.PATH_CHARACTERS$}",
            request.method().as_str(),
            request.uri().path()
        ),
        started: Instant::now(),
        status: None,
        details: String::new(),
    })));
    request.extensions_mut().insert(record.clone());
    let response = next.run(request).await;
    record.edit(|line| {
        line.status = Some(response.status().as_u16());
        if let Some(error) = response
            .extensions()
            .get::<ApiError>()
            .filter(|_| line.details.is_empty())
        {
            line.details = format!(" outcome={}", error.code);
        }
    });
    response
}

impl Drop for Line {
    fn drop(&mut self) {
        // nginx's status for a client that left before the answer.
        let status = self.status.unwrap_or(499);
        let line = format_args!(
            "{} {status} {:.3}s{}",
            self.request,
            self.started.elapsed().as_secs_f64(),
            self.details
        );
        match &*self.request {
            "GET /health" | "GET /metrics" => tracing::debug!("{line}"),
            request if request.starts_with("GET /page/") => tracing::debug!("{line}"),
            _ => tracing::info!("{line}"),
        }
    }
}

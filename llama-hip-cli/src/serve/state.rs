//! What every request shares.

use std::time::SystemTime;

use llama_hip::{Cancel, ChatOptions, Engine, GenerateOptions, Model};
use serde_json::{Value, json};

use super::embedding_queue::EmbeddingQueue;
use super::error::ApiError;
use super::generator::Generator;
use crate::problem::Problem;

pub struct Server {
    pub name: String,
    pub started: u64,
    pub model: Model,
    pub generator: Generator,
    pub sampling: GenerateOptions,
    pub template: ChatOptions,
    pub embedding: EmbeddingQueue,
    /// Whether a text to embed is cut to the model's window, where the request does not say.
    pub truncate: bool,
    /// Raised for the requests that outlast the grace of a shutdown.
    pub abandon: Cancel,
}

/// A client's interest in its request. Dropping it, as a closed connection does, stops the work.
pub struct Interest(Cancel);

impl Interest {
    pub fn flag(&self) -> &Cancel {
        &self.0
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Server {
    pub fn interest(&self) -> Interest {
        Interest(self.abandon.child())
    }

    pub fn card(&self) -> Value {
        let context = self.generator.started().map(Engine::context_size);
        json!({
            "id": self.name,
            "object": "model",
            "created": self.started,
            "owned_by": "llama-hip",
            "max_model_len": context.unwrap_or(self.model.context_size()),
        })
    }
}

/// Runs work that would hold up the other connections, on a thread of its own. The queues and the
/// turns to parse bound how many there are.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| ApiError::internal(Problem::new(error.to_string(), "")))?
}

/// Seconds since 1970.
pub fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_secs()
}

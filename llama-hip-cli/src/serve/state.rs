//! What every request shares.

use std::sync::Arc;
use std::time::SystemTime;

use llama_hip::{ChatOptions, Engine, GenerateOptions, Model};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore};

use super::error::ApiError;
use crate::problem::Problem;

pub struct Server {
    pub name: String,
    pub started: u64,
    pub model: Model,
    /// `None` for a model that can only embed.
    pub engine: Option<Engine>,
    pub sampling: GenerateOptions,
    pub template: ChatOptions,
    pub embedding: EmbeddingQueue,
}

/// Each embedding has a context of its own and uses every thread, so they take turns.
pub struct EmbeddingQueue {
    pub places: Semaphore,
    pub turn: Arc<Mutex<()>>,
}

impl EmbeddingQueue {
    pub fn new(waiting: usize) -> Self {
        Self {
            places: Semaphore::new(waiting + 1),
            turn: Arc::default(),
        }
    }
}

impl Server {
    pub fn engine(&self) -> Result<&Engine, ApiError> {
        self.engine.as_ref().ok_or_else(|| {
            ApiError::invalid(
                "model",
                "it only embeds text",
                "use /v1/embeddings, or serve another model",
            )
        })
    }

    pub fn card(&self) -> Value {
        let context = self.engine.as_ref().map(Engine::context_size);
        json!({
            "id": self.name,
            "object": "model",
            "created": self.started,
            "owned_by": "llama-hip",
            "max_model_len": context.unwrap_or(self.model.context_size()),
        })
    }
}

/// Runs work that would hold up the other connections.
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

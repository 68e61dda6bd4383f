//! The engine, which a model that is made for embeddings gets only when it is asked to generate.

use std::sync::{Mutex, OnceLock, PoisonError};

use axum::http::StatusCode;
use llama_hip::{Engine, EngineOptions, Error, MetadataValue, Model, ModelInfo};

use super::error::ApiError;
use crate::flags::Builder;
use crate::problem::Problem;

pub struct Generator {
    model: Model,
    parallel: usize,
    queue: usize,
    prompt_cache: Option<u64>,
    /// `None` inside, once the model has turned out unable to generate.
    engine: OnceLock<Option<Engine>>,
    starting: Mutex<()>,
}

/// Whether its file says how to pool vectors, or that it is an encoder.
pub fn is_made_to_embed(info: &ModelInfo) -> bool {
    let get = |key| info.get(&format!("{}.{key}", info.architecture()));
    matches!(get("pooling_type"), Some(MetadataValue::Integer(1..)))
        || matches!(get("attention.causal"), Some(MetadataValue::Bool(false)))
}

impl Generator {
    pub fn new(model: Model, parallel: usize, queue: usize, prompt_cache: Option<u64>) -> Self {
        Self {
            model,
            parallel,
            queue,
            prompt_cache,
            engine: OnceLock::new(),
            starting: Mutex::default(),
        }
    }

    /// How many replies may run or wait.
    pub fn places(&self) -> usize {
        self.parallel + self.queue
    }

    /// The engine, if it has been started.
    pub fn started(&self) -> Option<&Engine> {
        self.engine.get()?.as_ref()
    }

    /// Allocates the engine, unless that has been done. A lack of memory is tried again next time.
    pub fn start(&self) -> llama_hip::Result<Option<&Engine>> {
        let _alone = self.starting.lock().unwrap_or_else(PoisonError::into_inner);
        if self.engine.get().is_none() {
            let size = EngineOptions::new()
                .parallel(self.parallel)
                .queue(self.queue)
                .with(self.prompt_cache, EngineOptions::prompt_cache);
            let engine = match Engine::new(&self.model, &size) {
                Err(Error::Unsupported { .. }) => None,
                engine => Some(engine?),
            };
            if let Some(engine) = self.engine.get_or_init(|| engine) {
                let (parallel, tokens) = (self.parallel, engine.context_size());
                tracing::info!("{parallel} requests at once, of {tokens} tokens each");
            }
        }
        Ok(self.started())
    }

    pub fn engine(&self) -> Result<&Engine, ApiError> {
        self.check_health()?;
        self.start()?.ok_or_else(|| {
            ApiError::invalid(
                "model",
                "it only embeds text",
                "use /v1/embeddings, or serve another model",
            )
        })
    }

    pub fn check_health(&self) -> Result<(), ApiError> {
        if self.started().is_none_or(Engine::is_running) {
            return Ok(());
        }
        Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "engine_stopped",
            Problem::new(
                "the thread that generates has ended",
                "restart the server; its log has the cause",
            ),
        ))
    }
}

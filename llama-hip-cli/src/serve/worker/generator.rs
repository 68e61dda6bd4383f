//! The engine, which a model that is made for embeddings gets only when it is asked to generate.

use std::sync::{Mutex, OnceLock, PoisonError};

use axum::http::StatusCode;
use llama_hip::{Engine, EngineOptions, Error, Model};

use crate::flags::Builder;
use crate::problem::Problem;
use crate::serve::error::ApiError;

pub struct Generator {
    model: Model,
    parallel: usize,
    queue: usize,
    prompt_cache: Option<u64>,
    /// `None` inside, once the model has turned out unable to generate.
    engine: OnceLock<Option<Engine>>,
    starting: Mutex<()>,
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
            self.engine.get_or_init(|| engine);
        }
        Ok(self.started())
    }

    pub fn engine(&self) -> Result<&Engine, ApiError> {
        self.check_health()?;
        self.start()?.ok_or_else(|| {
            ApiError::invalid(
                "model",
                if self.model.is_reranker() {
                    "it only reranks texts"
                } else {
                    "it only embeds text"
                },
                "use /v1/embeddings or /v1/rerank, or name another model",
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
                "ask again, as it restarts; the log has the cause",
            ),
        ))
    }
}

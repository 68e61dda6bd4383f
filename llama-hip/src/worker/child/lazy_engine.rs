//! The engine, which a model that is made for embeddings gets only when it is asked to generate.

use std::sync::{Mutex, OnceLock};

use crate::Diagnostic;
use crate::lock::lock;
use crate::worker::error::{ErrorKind, RequestError};
use crate::{Engine, EngineOptions, Error, Model};

pub struct LazyEngine {
    model: Model,
    options: EngineOptions,
    /// `None` inside, once the model has turned out unable to generate.
    engine: OnceLock<Option<Engine>>,
    starting: Mutex<()>,
}

impl LazyEngine {
    pub fn new(model: Model, options: EngineOptions) -> Self {
        Self {
            model,
            options,
            engine: OnceLock::new(),
            starting: Mutex::default(),
        }
    }

    /// The engine, if it has been started.
    pub fn started(&self) -> Option<&Engine> {
        self.engine.get()?.as_ref()
    }

    /// Allocates the engine, unless that has been done. A lack of memory is tried again next time.
    pub fn start(&self) -> crate::Result<Option<&Engine>> {
        let _alone = lock(&self.starting);
        if self.engine.get().is_none() {
            let engine = match Engine::new(&self.model, &self.options) {
                Err(Error::Unsupported { .. }) => None,
                engine => Some(engine?),
            };
            self.engine.get_or_init(|| engine);
        }
        Ok(self.started())
    }

    pub fn get(&self) -> Result<&Engine, RequestError> {
        self.check_health()?;
        self.start()?.ok_or_else(|| {
            let cause = match self.model.is_reranker() {
                true => "it only reranks texts",
                false => "it only embeds text",
            };
            let diagnostic = Diagnostic::new(cause, "name another model");
            RequestError::new(ErrorKind::CannotGenerate, diagnostic).at("model")
        })
    }

    pub fn check_health(&self) -> Result<(), RequestError> {
        if self.started().is_none_or(Engine::is_running) {
            return Ok(());
        }
        Err(RequestError::new(
            ErrorKind::EngineStopped,
            Diagnostic::new(
                "the thread that generates has ended",
                "ask again, as it restarts; the log has the cause",
            ),
        ))
    }
}

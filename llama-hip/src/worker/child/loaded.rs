//! A worker's model, with its defaults and queues.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::embedding_queue::EmbeddingQueue;
use super::heartbeat::Heartbeat;
use super::lazy_engine::LazyEngine;
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::error::RequestError;
use crate::worker::report::WorkerInfo;
use crate::{
    Cancel, ChatOptions, Engine, Error, Message, Model, ModelOptions, RemoteDevice, Result, Source,
};

/// Beside the places of the engine, for requests of other kinds.
const SPARE_PLACES: usize = 128;

pub struct Loaded {
    pub model: Model,
    pub engine: LazyEngine,
    /// The defaults of chats and, in `generate`, of every generation.
    pub chat: ChatOptions,
    pub embedding: EmbeddingQueue,
    /// Whether a text to embed is cut to the model's window, where the request does not say.
    pub truncate: Option<bool>,
    pub capacity: usize,
    pub is_direct: bool,
    /// For the requests that are not yet in a queue, so that they cannot take every thread and connection.
    pub preparing: Arc<Semaphore>,
    pub heartbeat: Arc<Heartbeat>,
}

impl Loaded {
    pub fn new(
        config: &WorkerConfig,
        limits: &LoadLimits,
        heartbeat: Arc<Heartbeat>,
    ) -> Result<Self, RequestError> {
        let _work = heartbeat.expect_progress();
        let chat = config.chat_options().map_err(RequestError::unavailable)?;
        Self::load(config, chat, limits, heartbeat).map_err(load_error)
    }

    /// How the model is loaded, where it is alone but for `budget`.
    pub fn options(
        config: &WorkerConfig,
        source: &Source,
        (budget, is_shared): (Option<u64>, bool),
        heartbeat: Arc<Heartbeat>,
    ) -> ModelOptions {
        let embeds = source
            .find()
            .is_ok_and(|found| found.info.is_embedding_model());
        let mut options = config.model_options(embeds, is_shared);
        options.memory_budget = budget.into_iter().chain(options.memory_budget).min();
        options.on_stage(move |progress| heartbeat.loading(progress))
    }

    fn load(
        config: &WorkerConfig,
        chat: ChatOptions,
        limits: &LoadLimits,
        heartbeat: Arc<Heartbeat>,
    ) -> Result<Self> {
        let source = config.source()?;
        let mut options = Self::options(
            config,
            &source,
            (limits.budget, limits.shares_budget),
            Arc::clone(&heartbeat),
        );
        options.beside_mapped = limits.beside_mapped;
        let model = options.load(source)?;
        heartbeat.watch(&model);
        let engine = LazyEngine::new(model.clone(), config.engine.clone());
        if chat.template_text().is_some() {
            match engine.start()? {
                // A broken template should stop the start, and not fail every request.
                Some(engine) => drop(engine.chat(&[Message::user("Hi")], &chat)?),
                None => tracing::warn!("the chat template has no use, since the model only embeds"),
            }
        } else if !model.info().is_embedding_model() {
            engine.start()?;
        }
        Ok(Self {
            preparing: Arc::new(Semaphore::new(config.capacity() + SPARE_PLACES)),
            embedding: EmbeddingQueue::new(model.clone(), config.engine.queue),
            truncate: config.embed.truncate,
            capacity: config.capacity(),
            is_direct: config.direct.is_some(),
            model,
            engine,
            chat,
            heartbeat,
        })
    }

    /// A request's options, over the model's.
    pub fn chat_options(&self, own: ChatOptions, cancel: &Cancel) -> ChatOptions {
        let mut options = own.over(self.chat.clone());
        options.generate.cancel = Some(cancel.clone());
        options
    }

    pub fn info(&self) -> WorkerInfo {
        let engine = self.engine.started();
        let placement = engine.map_or(self.model.placement(), Engine::placement);
        WorkerInfo {
            backend: placement.backend().into(),
            has_engine: engine.is_some(),
            placement: placement.allocation.clone(),
            devices: placement.into(),
            servers: (placement.remotes().iter())
                .filter_map(|remote| RemoteDevice::resolve(&remote.address).ok())
                .collect(),
        }
    }
}

pub fn load_error(error: Error) -> RequestError {
    match error {
        Error::OutOfMemory(_) => error.into(),
        error => RequestError::keeping(error, RequestError::unavailable),
    }
}

//! A worker's model, with its settings and queues.

use std::sync::Arc;

use llama_hip::{
    Cancel, ChatOptions, Engine, GenerateOptions, Message, Model, ModelOptions, Overflow,
    RemoteDevice, Source,
};
use tokio::sync::Semaphore;

use super::embedding_queue::EmbeddingQueue;
use super::generator::Generator;
use super::pulse::Pulse;
use crate::describe::is_made_to_embed;
use crate::flags::{Builder, SamplingFlags};
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::model_flags::WorkerArgs;
use crate::serve::wire::{Card, Room};

/// Beside the places of the engine, for tasks of other kinds.
const SPARE_PLACES: usize = 128;

pub struct Loaded {
    pub model: Model,
    pub generator: Generator,
    pub sampling: SamplingFlags,
    pub template: ChatOptions,
    pub embedding: EmbeddingQueue,
    /// Whether a text to embed is cut to the model's window, where the request does not say.
    pub truncate: bool,
    /// For the tasks that are not yet in a queue, so that they cannot take every thread and connection.
    pub preparing: Arc<Semaphore>,
    pub pulse: Arc<Pulse>,
}

/// A client's interest in its request. Dropping it stops the work.
#[derive(Default)]
pub struct Interest(pub Cancel);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Loaded {
    pub fn new(args: WorkerArgs, room: &Room, pulse: Arc<Pulse>) -> Result<Self, ApiError> {
        Self::load(args, room, pulse).map_err(load_error)
    }

    /// How the model is loaded, where it is alone but for `budget`.
    pub fn options(
        WorkerArgs { flags, .. }: &WorkerArgs,
        source: &Source,
        budget: Option<u64>,
        pulse: Arc<Pulse>,
    ) -> anyhow::Result<ModelOptions> {
        let embeds = source
            .find()
            .is_ok_and(|found| is_made_to_embed(&found.info));
        let budget = budget.into_iter().chain(flags.loading.memory_budget).min();
        Ok((flags.loading.options()?)
            .parallel(if embeds { 1 } else { flags.parallel.into() })
            .with(budget, ModelOptions::memory_budget)
            .on_stage(move |progress| pulse.loading(progress.stage)))
    }

    fn load(args: WorkerArgs, room: &Room, pulse: Arc<Pulse>) -> anyhow::Result<Self> {
        let _work = pulse.expect_progress();
        // The client owns the history, so nothing is left out of it without a word.
        let template = args.flags.template.options()?.overflow(Overflow::Error);
        let source = Source::parse(&args.model)?;
        let model = Self::options(&args, &source, room.budget, Arc::clone(&pulse))?
            .with(room.beside_mapped, ModelOptions::beside_others)
            .load(source)?;
        let flags = args.flags;
        let (parallel, embeds) = (flags.parallel.into(), is_made_to_embed(model.info()));
        pulse.watch(&model);
        flags.template.warn_of_unread_variables(&model);

        let generator = Generator::new(
            model.clone(),
            parallel,
            flags.queue.into(),
            flags.prompt_cache,
        );
        if flags.template.names_a_file() {
            match generator.start()? {
                // A broken template should stop the start, and not fail every request.
                Some(engine) => drop(engine.chat(&[Message::user("Hi")], &template)?),
                None => tracing::warn!("--template has no use, since the model only embeds"),
            }
        } else if !embeds {
            generator.start()?;
        }
        Ok(Self {
            preparing: Arc::new(Semaphore::new(generator.places() + SPARE_PLACES)),
            embedding: EmbeddingQueue::new(model.clone(), flags.queue.into()),
            model,
            generator,
            sampling: flags.sampling,
            template,
            truncate: flags.truncate,
            pulse,
        })
    }

    pub fn defaults(&self) -> GenerateOptions {
        self.sampling.over(GenerateOptions::new())
    }

    pub fn card(&self) -> Card {
        let (engine, placement) = (self.generator.started(), self.model.placement());
        Card {
            backend: placement.backend().into(),
            context_size: engine.map_or(self.model.context_size(), Engine::context_size),
            has_engine: engine.is_some(),
            offloaded: placement.gpu_layers() as f64 / placement.layers() as f64,
            servers: (placement.remotes().iter())
                .filter_map(|remote| RemoteDevice::resolve(&remote.address).ok())
                .collect(),
        }
    }
}

pub fn load_error(error: anyhow::Error) -> ApiError {
    match error.downcast() {
        Ok(error @ llama_hip::Error::OutOfMemory(_)) => error.into(),
        Ok(error) => ApiError::unavailable(error),
        Err(error) => ApiError::unavailable(Problem::new(error.to_string(), "")),
    }
}

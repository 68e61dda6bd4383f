//! The engine as users hold it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Response;
use super::thread::{EngineThread, Place};
use crate::background::SerialExecutor;
use crate::chat::History;
use crate::generate::{Batcher, CacheRetention, PreparedJob};
use crate::native::{Teardown, finish_teardown};
use crate::{
    Cancel, ChatOptions, Error, GenerateOptions, Message, Model, Placement, Prompt, Result,
};

/// llama.cpp's limit on sequences.
const MAX_PARALLEL: usize = 256;

/// The size of an [`Engine`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct EngineOptions {
    pub(crate) parallel: usize,
    pub(crate) queue: usize,
    prompt_cache: Option<u64>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            parallel: 4,
            queue: 64,
            prompt_cache: None,
        }
    }
}

impl EngineOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many requests generate at once, from 1 to 256. The default is 4.
    ///
    /// Each has a context of the model's [`context_size`](crate::ModelOptions::context_size) if that was
    /// set. Otherwise they share a KV cache that grows as far as memory allows, and one may use it all.
    pub fn parallel(mut self, requests: usize) -> Self {
        self.parallel = requests;
        self
    }

    /// How many more may wait. Past that, a request fails with [`Error::QueueFull`]. The default is 64.
    pub fn queue(mut self, requests: usize) -> Self {
        self.queue = requests;
        self
    }

    /// The most bytes of RAM for conversations that have left their slots; 0 keeps none.
    ///
    /// The default is half of the RAM that the model and its contexts leave, up to 8 GiB. It is taken
    /// only as it fills, and never beyond what they leave.
    pub fn prompt_cache(mut self, bytes: u64) -> Self {
        self.prompt_cache = Some(bytes);
        self
    }

    /// A pool has one to spare, so that a new request need not wait while a conversation is saved.
    pub(crate) fn sequences(&self) -> usize {
        (self
            .parallel
            .saturating_add(usize::from(self.prompt_cache != Some(0))))
        .min(MAX_PARALLEL)
    }
}

/// Serves requests from any threads or async runtime, by batching them on a thread of its own.
///
/// A request joins the batch as soon as there is a place, and a long prompt goes in chunks between
/// the others' tokens. A prefix that any recent request shared is not evaluated again. Each response
/// is buffered, so a slow reader holds up nobody.
///
/// Cloning is cheap. The thread ends with the last handle or response, which waits for the running batch
/// unless async code has used the model.
///
/// ```
/// # use llama_hip::{Engine, EngineOptions, GenerateOptions};
/// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
/// let engine = Engine::new(&model, &EngineOptions::new().parallel(8))?;
/// let options = GenerateOptions::new().max_tokens(16);
/// let responses = ["Red is", "Green is", "Blue is"].map(|prompt| engine.complete(prompt, &options));
/// for response in responses {
///     println!("{}", response?.blocking().finish()?.text);
/// }
/// # Ok::<(), llama_hip::Error>(())
/// ```
///
/// # Scheduling
///
/// It gives each of `parallel` requests a token, or a draft, in every batch, and fills the
/// rest of the batch with prefill: the oldest gets half, and the shortest come next. While another request generates,
/// that is what a GPU does in about 200 ms, and on a CPU 32 tokens. When the KV cache is full, idle conversations
/// go to RAM, and then the youngest requests wait. A request reuses the longest
/// prefix that it shares with a running or recent one. Its logits depend slightly on what shares its batch, so a seed repeats its
/// text exactly only in a chat or session with the same history of calls.
#[derive(Clone)]
pub struct Engine {
    model: Model,
    context_size: usize,
    placement: Arc<Placement>,
    thread: Arc<Teardown<EngineThread>>,
}

impl Engine {
    /// Allocates the context, and starts the thread.
    pub fn new(model: &Model, options: &EngineOptions) -> Result<Self> {
        Error::check_range("parallel", options.parallel, 1..=MAX_PARALLEL)?;
        let (plan, parallel) = (model.plan(), options.parallel);
        finish_teardown();
        let params = plan.engine_context(parallel, options.sequences())?;
        let retention = CacheRetention::Prompts(options.prompt_cache);
        let batcher = Batcher::new(model, params, retention)?;
        let mut placement = model.placement().clone();
        placement.allocation = plan.layout().allocation(params);
        Ok(Self {
            model: model.clone(),
            context_size: batcher.limit(),
            placement: Arc::new(placement),
            thread: Arc::new(model.torn_down_alike(EngineThread::spawn(
                batcher,
                parallel,
                parallel.saturating_add(options.queue),
            )?)),
        })
    }

    /// The same on another thread.
    pub async fn new_async(model: &Model, options: &EngineOptions) -> Result<Self> {
        model.mark_async();
        let (model, options) = (model.clone(), options.clone());
        SerialExecutor::default()
            .run(Cancel::new(), move || Self::new(&model, &options))
            .await
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The most tokens that one request's prompt and reply can have together.
    pub fn context_size(&self) -> usize {
        self.context_size
    }

    /// The model's placement, with the context and the bytes that this engine has.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Whether its thread is alive. If a fault has ended that, every request fails.
    pub fn is_running(&self) -> bool {
        self.thread.is_running()
    }

    /// Queues a completion.
    ///
    /// This never waits for other requests, but tokenizes and compiles any constraint on the calling
    /// thread. Async code calls [`complete_async`](Self::complete_async).
    pub fn complete<'a>(
        &self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Response> {
        // First, so that a refusal costs nothing.
        let place = self.thread.reserve()?;
        self.submit(
            place,
            prompt
                .into()
                .prepare(&self.model, options, self.context_size)?,
        )
    }

    /// Queues a completion, which is prepared on another thread. Dropping the future cancels it.
    pub async fn complete_async<'a>(
        &self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Response> {
        let prompt = prompt.into().into_owned();
        let submitted = self.submit_async(options, |model, options, limit| {
            Ok((prompt.prepare(model, options, limit)?, ()))
        });
        Ok(submitted.await?.0)
    }

    /// Queues a reply to `messages`, which are rendered on the calling thread. Async code calls
    /// [`chat_async`](Self::chat_async).
    pub fn chat(&self, messages: &[Message], options: &ChatOptions) -> Result<Response> {
        let (place, limit) = (self.thread.reserve()?, self.context_size);
        let mut history = History::new(messages.into());
        let prepared =
            history.prepare_reply(None, (&self.model, options), &options.generate, limit)?;
        self.submit(place, prepared)
    }

    /// Queues a reply to `messages`, which are rendered on another thread. Dropping the future cancels it.
    pub async fn chat_async(
        &self,
        messages: impl Into<Vec<Message>>,
        options: &ChatOptions,
    ) -> Result<Response> {
        let (mut history, own) = (History::new(messages.into()), options.clone());
        let submitted = self.submit_async(&options.generate, move |model, generate, limit| {
            Ok((
                history.prepare_reply(None, (model, &own), generate, limit)?,
                (),
            ))
        });
        Ok(submitted.await?.0)
    }

    fn submit(&self, place: Place, prepared: PreparedJob) -> Result<Response> {
        Response::start(&self.thread, place, prepared)
    }

    /// Each request has a thread of its own for `prepare`, so that a costly one holds up no other.
    pub(super) async fn submit_async<T: Send + 'static>(
        &self,
        options: &GenerateOptions,
        prepare: impl FnOnce(&Model, &GenerateOptions, usize) -> Result<(PreparedJob, T)>
        + Send
        + 'static,
    ) -> Result<(Response, T)> {
        self.model.mark_async();
        let (engine, place) = (self.clone(), self.thread.reserve()?);
        let cancel = (options.cancel.as_ref()).map_or_else(Cancel::new, Cancel::child);
        let options = options.clone().cancel(&cancel);
        let submit = move || {
            let (prepared, rest) = prepare(&engine.model, &options, engine.context_size)?;
            Ok((engine.submit(place, prepared)?, rest))
        };
        SerialExecutor::default().run(cancel, submit).await
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Engine")
            .field("model", &self.model)
            .field("context_size", &self.context_size)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "pictures")]
#[test]
fn async_code_does_not_wait_for_a_model_to_be_freed() {
    use futures_util::FutureExt;

    let seeing = tests::Seeing::at_once(tests::Synthetic::llama());
    let folder = tempfile::tempdir().unwrap();
    let [model, projector] = ["model", "projector"].map(|name| folder.path().join(name));
    seeing.model.write(&model).unwrap();
    seeing.projector.write(&projector).unwrap();
    let options = crate::ModelOptions::new().device(crate::Device::Cpu);
    let model = options
        .mmap(false)
        .projector(projector)
        .load(model)
        .unwrap();
    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    let weights = Arc::downgrade(&model.weights().native);

    // The model cannot be freed until its encoder is let go.
    let hold = model.encoder().unwrap().hold();
    let response = engine.complete("Hi", &GenerateOptions::new()).unwrap();
    drop((model, engine));
    drop(response.finish().now_or_never());
    assert!(weights.upgrade().is_some());
    drop(hold);
    finish_teardown();
    assert!(weights.upgrade().is_none());
}

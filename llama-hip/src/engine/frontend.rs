//! The engine as users hold it.

use std::fmt;
use std::sync::Arc;

use super::executor::{Executor, Input, Place, Places, Task};
use super::local::LocalExecutor;
use super::options::MAX_PARALLEL;
use super::thread::EngineThread;
use super::{EngineOptions, Response};
use crate::background::SerialExecutor;
use crate::chat::History;
use crate::generate::{Batcher, CacheRetention};
use crate::native::finish_teardown;
use crate::{
    Cancel, ChatOptions, Error, GenerateOptions, Message, Model, Placement, Prompt, Result,
};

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
    pub(super) executor: Arc<dyn Executor>,
    model: Model,
    context_size: usize,
    placement: Arc<Placement>,
    places: Places,
}

impl Engine {
    /// Allocates the context, and starts the thread.
    pub fn new(model: &Model, options: &EngineOptions) -> Result<Self> {
        Error::check_range("parallel", options.parallel, 1..=MAX_PARALLEL)?;
        #[cfg(feature = "worker")]
        if options.worker {
            let problem = "the model is already loaded";
            return Err(Error::invalid("worker", problem, "call `Engine::load`"));
        }
        let (local, parallel) = (model.local()?, options.parallel);
        finish_teardown();
        let params = local.plan().engine_context(parallel, options.sequences())?;
        let retention = CacheRetention::Prompts(options.prompt_cache);
        let batcher = Batcher::new(&local, params, retention)?;
        let (mut placement, context_size) = (model.placement().clone(), batcher.limit());
        placement.allocation = local.plan().layout().allocation(params);
        let executor = LocalExecutor {
            thread: model.hold(local.torn_down_alike(EngineThread::spawn(batcher, parallel)?))?,
            model: model.clone(),
            context_size,
        };
        Ok(Self::on(
            executor,
            model,
            (placement, context_size),
            options,
        ))
    }

    pub(crate) fn on(
        executor: impl Executor + 'static,
        model: &Model,
        (placement, context_size): (Placement, usize),
        options: &EngineOptions,
    ) -> Self {
        Self {
            executor: Arc::new(executor),
            model: model.clone(),
            context_size,
            placement: Arc::new(placement),
            places: Places::new(options.parallel.saturating_add(options.queue)),
        }
    }

    /// The same on another thread.
    pub async fn new_async(model: &Model, options: &EngineOptions) -> Result<Self> {
        model.mark_async();
        let (model, options) = (model.clone(), options.clone());
        SerialExecutor::default()
            .run(Cancel::new(), move || Self::new(&model, &options))
            .await
    }

    /// The model that it runs. One in a worker embeds, reranks, counts and tokenizes there, but makes no chat or session of its own.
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

    /// Whether its thread is alive. If a fault has ended that, every request fails. A worker counts as
    /// alive until its model is unloaded, since it is started again.
    pub fn is_running(&self) -> bool {
        self.executor.is_running()
    }

    /// The process id of its worker, while it has one.
    #[cfg(feature = "worker")]
    pub fn worker_id(&self) -> Option<u32> {
        self.executor.process_id()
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
        self.submit(|| Input::Prompt(prompt.into().into_owned()), options)
    }

    /// Queues a completion, which is prepared on another thread. Dropping the future cancels it.
    pub async fn complete_async<'a>(
        &self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Response> {
        (self.submit_async(Input::Prompt(prompt.into().into_owned()), options)).await
    }

    /// Queues a reply to `messages`, which are rendered on the calling thread. Async code calls
    /// [`chat_async`](Self::chat_async).
    pub fn chat(&self, messages: &[Message], options: &ChatOptions) -> Result<Response> {
        let input = || Input::Chat(History::new(messages.into()), options.clone().into());
        self.submit(input, &options.generate)
    }

    /// Queues a reply to `messages`, which are rendered on another thread. Dropping the future cancels it.
    pub async fn chat_async(
        &self,
        messages: impl Into<Vec<Message>>,
        options: &ChatOptions,
    ) -> Result<Response> {
        let input = Input::Chat(History::new(messages.into()), options.clone().into());
        self.submit_async(input, &options.generate).await
    }

    pub(crate) fn submit(
        &self,
        input: impl FnOnce() -> Input,
        options: &GenerateOptions,
    ) -> Result<Response> {
        // First, so that a refusal costs nothing.
        let place = self.places.reserve()?;
        self.start(place, input(), options.with_own_flag())
    }

    /// Each request is prepared on a thread of its own, so that a costly one holds up no other.
    pub(super) async fn submit_async(
        &self,
        input: Input,
        options: &GenerateOptions,
    ) -> Result<Response> {
        self.model.mark_async();
        let (engine, place) = (self.clone(), self.places.reserve()?);
        let (options, cancel) = options.with_own_flag();
        let abandoned = cancel.clone();
        let start = move || engine.start(place, input, (options, cancel));
        SerialExecutor::default().run(abandoned, start).await
    }

    fn start(
        &self,
        place: Place,
        input: Input,
        (options, cancel): (GenerateOptions, Cancel),
    ) -> Result<Response> {
        let submitted = self
            .executor
            .submit(Task { input, options }, &cancel, place)?;
        Ok(Response::of(submitted, cancel, &self.model, &self.executor))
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
    let weights = Arc::downgrade(&model.local().unwrap().weights().native);

    // The model cannot be freed until its encoder is let go.
    let hold = model.local().unwrap().encoder().unwrap().hold();
    let response = engine.complete("Hi", &GenerateOptions::new()).unwrap();
    drop((model, engine));
    drop(response.finish().now_or_never());
    assert!(weights.upgrade().is_some());
    drop(hold);
    finish_teardown();
    assert!(weights.upgrade().is_none());
}

#[test]
fn unloading_frees_the_weights_whatever_handles_remain() {
    let options = crate::ModelOptions::new().device(crate::Device::Cpu);
    let model = options
        .mmap(false)
        .load(tests::Synthetic::llama().file())
        .unwrap();
    let weights = Arc::downgrade(&model.local().unwrap().weights().native);
    let endless = GenerateOptions::new().ignore_end(true);
    let (mut chat, mut session) = (model.chat().unwrap(), model.session().unwrap());
    let mut reply = chat.send_with("Hi", &endless).unwrap();
    let first = reply.next().unwrap().unwrap();
    let mut completion = model.complete("Hi", &endless).unwrap();
    let engine = Engine::new(&model, &EngineOptions::new().parallel(1)).unwrap();
    let responses = [(); 20].map(|()| engine.complete("Hi", &endless).unwrap());

    model.unload();
    assert!(weights.upgrade().is_none() && !model.is_loaded() && !engine.is_running());
    let [.., waiting] = responses;
    let errors = [
        reply.next().unwrap().err(),
        completion.next().unwrap().err(),
        waiting.blocking().finish().err(),
        session.logits("Hi").err(),
        engine.complete("Hi", &endless).err(),
        model.embed(["Hi"]).err(),
        model.tokenize("Hi").err(),
    ];
    assert!(
        errors.iter().all(|it| matches!(it, Some(Error::Unloaded))),
        "{errors:?}"
    );
    assert!(reply.next().is_none());
    drop(reply);
    assert_eq!(chat.messages()[1].content, first);
    let folder = tempfile::tempdir().unwrap();
    chat.save(folder.path().join("chat")).unwrap();
}

//! Loading a model and its engine in one step, here or in a worker.

use std::sync::Arc;

use super::connection::{ConnectionThread, ModelProxy};
use super::restarter::Restarter;
use crate::background::SerialExecutor;
use crate::engine::{Executor, Place, Submitted, Task};
use crate::native::{Teardown, finish_teardown};
use crate::worker::child::can_be_worker;
use crate::worker::config::WorkerConfig;
use crate::worker::direct::{Call, Description};
use crate::worker::supervisor::WorkerCommand;
use crate::{
    Cancel, Diagnostic, Engine, EngineOptions, Error, Model, ModelInfo, ModelOptions, Result,
    ToSource,
};

const MOST_SECONDS: u64 = 365 * 24 * 3600;

impl Engine {
    /// Loads a model for these options and starts its engine, in a [worker](EngineOptions::worker) if they say so.
    /// A model that only embeds or reranks does that through [`model`](Self::model).
    ///
    /// ```no_run
    /// use llama_hip::{ChatOptions, Engine, EngineOptions, Message, ModelOptions};
    ///
    /// fn main() -> llama_hip::Result<()> {
    ///     llama_hip::run_if_worker();
    ///     let options = EngineOptions::new().worker(true);
    ///     let engine = Engine::load("model.gguf", &ModelOptions::new(), &options)?;
    ///     let response = engine.chat(&[Message::user("Hello")], &ChatOptions::new())?;
    ///     println!("{}", response.blocking().finish()?.text);
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # A worker
    ///
    /// | When | What happens |
    /// |---|---|
    /// | It aborts, hangs, is killed or loses an RPC server | Its requests end with [`Error::Worker`]. The next one loads the model again, and [`ModelOptions::on_stage`] reports that |
    /// | Its device is lost | They end with [`Error::Inference`], and it is replaced likewise |
    /// | A request is refused | The error is the one that this process would give |
    /// | The last handle is dropped, the model is unloaded, or the program ends in any way | It ends |
    ///
    /// Downloads, imports, histories and tools' functions stay in the program. A blocking call waits for any restart.
    pub fn load(
        source: impl ToSource,
        model: &ModelOptions,
        options: &EngineOptions,
    ) -> Result<Self> {
        let source = source.to_source()?;
        let config = WorkerConfig::direct(&source, model, options);
        config.model_options(false, false).validate()?;
        if options.worker && !can_be_worker() {
            return Err(Error::Worker(Diagnostic::new(
                "this program cannot run as a worker",
                "call `llama_hip::run_if_worker()` at the start of `main`",
            )));
        }
        let info = crate::load::fetch(&source, model)?;
        if options.worker {
            return start_worker(config, info, options);
        }
        let embeds = info.is_embedding_model();
        let model = config.model_options(embeds, false).load(source)?;
        match Self::new(&model, options) {
            Err(Error::Unsupported { .. }) => {
                let sizes = (model.placement().clone(), model.context_size());
                Ok(Self::on(OnlyEmbeds, &model, sizes, options))
            }
            engine => engine,
        }
    }

    /// The same on another thread. Dropping the future cancels it.
    pub async fn load_async(
        source: impl ToSource,
        model: &ModelOptions,
        options: &EngineOptions,
    ) -> Result<Self> {
        let (source, cancel) = (source.to_source()?, model.cancel.child());
        let (model, options) = (model.clone().cancel(&cancel), options.clone());
        let load =
            move || Self::load(source, &model, &options).inspect(|it| it.model().mark_async());
        SerialExecutor::default().run(cancel, load).await
    }
}

fn start_worker(config: WorkerConfig, info: ModelInfo, options: &EngineOptions) -> Result<Engine> {
    Error::check_range(
        "hang_timeout, in seconds",
        options.hang_timeout.as_secs(),
        1..=MOST_SECONDS,
    )?;
    let program = std::env::current_exe().map_err(|error| {
        let cause = format!("cannot find this program's file: {error}");
        Error::Worker(Diagnostic::new(cause, "run the model without a worker").with_source(error))
    })?;
    let command = WorkerCommand {
        program,
        args: Vec::new(),
        log: |line| tracing::info!(target: "llama_hip::worker", "{line}"),
    };
    finish_teardown();
    let (cancel, device) = (config.model.cancel.clone(), config.model.device);
    let thread = ConnectionThread::spawn(Restarter::new(command, config))?;
    let connection = thread.connection.clone();
    let described = connection.result(&Call::Describe, &cancel)?;
    let Description {
        facts,
        placement,
        context_size,
    } = serde_json::from_str(&described).map_err(Error::garbled)?;
    placement.announce(device);
    let proxy = Arc::new(ModelProxy(Teardown::new(thread)));
    let model = Model::in_worker(proxy, facts, info, placement.clone())?;
    Ok(Engine::on(
        connection,
        &model,
        (placement, context_size),
        options,
    ))
}

struct OnlyEmbeds;

impl Executor for OnlyEmbeds {
    fn submit(&self, _: Task, _: &Cancel, _: Place) -> Result<Submitted> {
        Err(Error::only_embeds())
    }

    fn is_running(&self) -> bool {
        false
    }
}

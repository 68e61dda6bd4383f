//! What a server serves, and within which limits.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use llama_hip::worker::WorkerConfig;
use llama_hip::{ChatOptions, Diagnostic, EmbedOptions, EngineOptions, ModelOptions};

use crate::duration::FOREVER;
use crate::http::Access;

/// The settings of a [`Server`](crate::Server).
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) models: Vec<ModelConfig>,
    pub(crate) discover: Option<Discover>,
    pub(crate) access: Access,
    pub(crate) total_memory: Option<u64>,
    pub(crate) max_loaded: usize,
    pub(crate) hang_timeout: Duration,
    pub(crate) worker_args: Vec<OsString>,
    pub(crate) worker_log: fn(&str),
}

#[derive(Clone)]
pub(crate) struct Discover(pub Arc<dyn Fn() -> Result<Vec<ModelConfig>, Diagnostic> + Send + Sync>);

impl fmt::Debug for Discover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Discover").finish_non_exhaustive()
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            discover: None,
            access: Access::default(),
            total_memory: None,
            max_loaded: usize::MAX,
            hang_timeout: Duration::from_secs(120),
            worker_args: Vec::new(),
            worker_log: |line| tracing::info!("{line}"),
        }
    }
}

impl Config {
    /// The defaults, with no model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model. An only model is loaded at the start, and answers to any name. Each of several is
    /// loaded when a request names it, and evicts idle ones if it does not fit beside them.
    pub fn model(mut self, model: ModelConfig) -> Self {
        self.models.push(model);
        self
    }

    /// Also serves the models that `list` gives, which may change while the server runs. It is called, on a
    /// thread that may block, when a request lists the models or names an unknown one, and otherwise at most once a second.
    ///
    /// A model is known by its name. One that has left the list is unloaded when its requests have finished.
    pub fn discover(
        mut self,
        list: impl Fn() -> Result<Vec<ModelConfig>, Diagnostic> + Send + Sync + 'static,
    ) -> Self {
        self.discover = Some(Discover(Arc::new(list)));
        self
    }

    /// Who may ask. By default no key is needed, and only requests addressed to this machine's loopback are taken.
    pub fn access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    /// The most bytes for all loaded models together. The default is what is free.
    pub fn total_memory(mut self, bytes: u64) -> Self {
        self.total_memory = Some(bytes);
        self
    }

    /// The most models that are loaded at once, from 1. The default is as many as fit.
    pub fn max_loaded(mut self, models: usize) -> Self {
        self.max_loaded = models.max(1);
        self
    }

    /// Restarts a model that has work and makes no progress for this long, from 2 seconds. The default is two minutes.
    pub fn hang_timeout(mut self, time: Duration) -> Self {
        self.hang_timeout = time.clamp(Duration::from_secs(2), FOREVER);
        self
    }

    /// The arguments that this program gets when it is started as a worker. The default is none.
    pub fn worker_args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.worker_args = args.into_iter().map(Into::into).collect();
        self
    }

    /// Takes each line that a worker prints, and must not block. By default it goes to `tracing`.
    pub fn worker_log(mut self, log: fn(&str)) -> Self {
        self.worker_log = log;
        self
    }
}

/// One model of a server. Its options cross to another process, so callbacks and Rust functions in them are left behind.
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelConfig {
    pub(crate) name: String,
    pub(crate) worker: WorkerConfig,
    pub(crate) idle_timeout: Option<Duration>,
}

impl ModelConfig {
    /// Requests call it `name`. `source` is as for [`Model::load`](llama_hip::Model::load).
    pub fn new(name: impl Into<String>, source: impl AsRef<OsStr>) -> Self {
        Self {
            name: name.into(),
            worker: WorkerConfig::new(source.as_ref()),
            idle_timeout: None,
        }
    }

    /// The same settings for another model.
    pub fn for_model(&self, name: impl Into<String>, source: impl AsRef<OsStr>) -> Self {
        let mut other = self.clone();
        other.name = name.into();
        other.worker.set_name(source.as_ref());
        other
    }

    /// How it is loaded.
    pub fn load(mut self, options: ModelOptions) -> Self {
        self.worker.model = options;
        self
    }

    /// How many requests run and wait.
    pub fn engine(mut self, options: EngineOptions) -> Self {
        self.worker.engine = options;
        self
    }

    /// The template, its variables and whether to reason, where a request does not say. Its
    /// [`generate`](ChatOptions::generate) options are the defaults of completions too.
    pub fn chat(mut self, options: ChatOptions) -> Self {
        self.worker.chat = options;
        self
    }

    /// Reads the chat template from this file, at each load.
    pub fn template_file(mut self, path: impl AsRef<Path>) -> Self {
        self.worker.set_template_file(path.as_ref());
        self
    }

    /// Whether to embed the start of a text that is too long, where a request does not say. By default it is refused.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.worker.embed = EmbedOptions::new().truncate(truncate);
        self
    }

    /// Unloads it after this long without a request; zero never does. The default is five minutes,
    /// or never for a server's only model.
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.idle_timeout = Some(time.min(FOREVER));
        self
    }
}

//! What a worker is to load, and within which limits.

use std::ffi::OsStr;
use std::path::Path;

use ggml_hip_layout::text;
use llama_hip_models::Description;
use serde::{Deserialize, Serialize};

use crate::model_options::PoolRequest;
use crate::os_path::OsPath;
use crate::plan::longest_by_default;
use crate::{ChatOptions, Diagnostic, EmbedOptions, EngineOptions, Error, ModelOptions, Source};

/// A model, and the defaults that its requests lie over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerConfig {
    name: OsPath,
    pub model: ModelOptions,
    pub engine: EngineOptions,
    pub chat: ChatOptions,
    pub embed: EmbedOptions,
    /// Read at each load.
    template_file: Option<OsPath>,
    /// `None` for a server's worker.
    pub(super) direct: Option<Folders>,
}

/// Where the program that made an `Engine` found its model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Folders {
    /// The program may have left it by the time of a restart.
    pub(super) current: Option<OsPath>,
    hub_cache: Option<OsPath>,
    import_cache: Option<OsPath>,
    ollama_store: Option<OsPath>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LoadLimits {
    /// What the other loaded models have mapped; `None` if there is none that could be evicted.
    pub beside_mapped: Option<u64>,
    /// What they leave of the memory for all models.
    pub budget: Option<u64>,
    /// Whether other models may later count on what this one leaves of that.
    pub shares_budget: bool,
    pub dry_run: Option<DryRun>,
}

/// Asks a worker only whether its model could load if the others were evicted.
#[derive(Serialize, Deserialize)]
pub struct DryRun {
    /// The memory that they would give back.
    pub released: u64,
    /// Its own RPC servers that they hold, as typed. Those take one client at a time.
    pub held_servers: Vec<String>,
    /// Whether a GPU may seem unusable only because they fill it.
    pub is_gpu_taken: bool,
    /// Whether to load it too, if it fits beside them, for the faults that a plan does not show.
    pub is_thorough: bool,
}

impl WorkerConfig {
    /// `name` is as for [`Source::parse`].
    pub fn new(name: &OsStr) -> Self {
        Self {
            name: OsPath(name.into()),
            model: ModelOptions::new(),
            engine: EngineOptions::new(),
            chat: ChatOptions::new(),
            embed: EmbedOptions::new(),
            template_file: None,
            direct: None,
        }
    }

    pub(super) fn direct(source: &Source, model: &ModelOptions, engine: &EngineOptions) -> Self {
        let settings = source.0.settings.clone();
        Self {
            model: model.clone(),
            engine: engine.clone().worker(false),
            direct: Some(Folders {
                current: std::env::current_dir().ok().map(OsPath),
                hub_cache: settings.hub_cache.map(OsPath),
                import_cache: settings.import_cache.map(OsPath),
                ollama_store: settings.ollama_store.map(OsPath),
            }),
            ..Self::new(&source.0.spelling())
        }
    }

    /// Those that plan for the engine, unless the model only `embeds`. `is_shared` as in [`LoadLimits::shares_budget`].
    pub(super) fn model_options(&self, embeds: bool, is_shared: bool) -> ModelOptions {
        let mut options = self.model.clone();
        options.pool = (!embeds).then(|| PoolRequest {
            sequences: self.engine.sequences(),
            is_reserved: is_shared,
        });
        options.parallel(if embeds { 1 } else { self.parallel() })
    }

    pub fn set_name(&mut self, name: &OsStr) {
        self.name = OsPath(name.into());
    }

    pub fn set_template_file(&mut self, path: &Path) {
        self.template_file = Some(OsPath(path.into()));
    }

    pub fn validate(&self) -> Result<(), Error> {
        self.model.validate().and(self.chat.generate.validate())
    }

    pub(super) fn source(&self) -> Result<Source, Error> {
        let mut source = Source::parse(&self.name.0)?;
        if let Some(folders) = self.direct.clone() {
            let settings = &mut source.0.settings;
            settings.hub_cache = folders.hub_cache.map(|it| it.0);
            settings.import_cache = folders.import_cache.map(|it| it.0);
            settings.ollama_store = folders.ollama_store.map(|it| it.0);
        }
        Ok(source)
    }

    /// With the template of any file.
    pub(super) fn chat_options(&self) -> Result<ChatOptions, Diagnostic> {
        Ok(match &self.template_file {
            Some(path) => self.chat.clone().template(text::read_file(&path.0)?),
            None => self.chat.clone(),
        })
    }

    /// What a load would use. Nothing is fetched.
    pub fn describe(&self) -> Result<Description, Diagnostic> {
        let found = self.source()?.find().map_err(Error::from)?;
        let mut model =
            Description::of(found).map_err(|error| Diagnostic::new(error.to_string(), ""))?;
        let named = self.model.projector.clone().map(|path| path.0);
        model.projector = named
            .or(model.projector)
            .filter(|_| !self.model.skips_projector);
        model.template = self
            .chat_options()?
            .template_text()
            .map(Into::into)
            .or(model.template);
        Ok(model)
    }

    /// The context size that the options set.
    pub fn context_size(&self) -> Option<usize> {
        self.model.context_size
    }

    /// The tokens that one request will get if memory allows, where the model's context is `chosen`.
    pub fn planned_context(&self, chosen: Option<usize>) -> Option<usize> {
        let info = self.describe().ok()?.info;
        let chosen = chosen.or(info.defaults().context_size);
        let trained = info.context_length()? as usize;
        Some(match info.is_embedding_model() {
            true => chosen.unwrap_or(trained).min(trained),
            false => chosen.unwrap_or(longest_by_default(info.context_length(), 1)),
        })
    }

    pub fn parallel(&self) -> usize {
        self.engine.parallel
    }

    /// How many replies may run or wait.
    pub fn capacity(&self) -> usize {
        self.engine.parallel.saturating_add(self.engine.queue)
    }

    /// As they were typed.
    pub fn rpc_servers(&self) -> &[String] {
        &self.model.rpc
    }

    /// Whether it has parts whose faults only a load shows, and a plan does not.
    pub fn has_unplanned_parts(&self) -> bool {
        self.template_file.is_some()
            || self.chat.template_text().is_some()
            || self.model.draft.is_some()
    }
}

//! The settings for loading a model.

use std::ffi::OsStr;
use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use llama_hip_models::gguf::ModelDefaults;
use serde::{Deserialize, Serialize};

use crate::device::DeviceRequest;
use crate::native::{ContextParams, Native};
use crate::os_path::OsPath;
use crate::{Backend, Cancel, Device, Error, FetchProgress, KvCache, Result};

const MAX_CONTEXT: usize = 1 << 24;
const MAX_BATCH: usize = 1 << 14;
/// llama.cpp's limit on sequences.
const MAX_PARALLEL: usize = 256;
/// A draft model sees only the end of a longer text, which bounds its memory and its time for prefill.
const DRAFT_CONTEXT: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolRequest {
    pub(crate) sequences: usize,
    /// Other models count on the rest of a budget, so the pool is smaller, and counts as full from the start.
    pub(crate) is_reserved: bool,
}

type OnStage = dyn Fn(FetchProgress<'_>) + Send + Sync;

#[derive(Clone, Default)]
struct Callback(Option<Arc<OnStage>>);

impl fmt::Debug for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Callback")
    }
}

/// How to load a [`Model`](crate::Model). Whatever is left unset is fitted to the machine.
///
/// It serialises without its callback and its cancel flag, and with any RPC key.
///
/// ```
/// # use llama_hip::{Device, KvCache, ModelOptions};
/// # let path = tests::Synthetic::llama().file();
/// let model = ModelOptions::new()
///     .device(Device::Auto)
///     .memory_budget(6 << 30)
///     .kv_cache(KvCache::F16)
///     .on_stage(|now| eprint!("\r{} of {} bytes", now.done, now.total))
///     .load(&path)?;
/// println!("{} tokens of context on {}", model.context_size(), model.placement());
/// # Ok::<(), llama_hip::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct ModelOptions {
    pub(crate) device: Device,
    backend: Backend,
    skips_self_test: bool,
    pub(crate) gpus: Vec<usize>,
    pub(crate) gpu_split: Vec<f32>,
    pub(crate) gpu_layers: Option<usize>,
    pub(crate) context_size: Option<usize>,
    pub(crate) parallel: Option<usize>,
    pub(crate) memory_budget: Option<u64>,
    pub(crate) batch_size: Option<usize>,
    pub(crate) expert_cache: Option<u64>,
    pub(crate) kv_cache: KvCache,
    pub(crate) flash_attention: Option<bool>,
    pub(crate) mmap: Option<bool>,
    pub(crate) threads: Option<usize>,
    pub(crate) adapters: Vec<(OsPath, f32)>,
    pub(crate) draft: Option<OsPath>,
    pub(crate) speculate: Option<bool>,
    pub(crate) projector: Option<OsPath>,
    pub(crate) skips_projector: bool,
    pub(crate) rpc: Vec<String>,
    #[cfg(feature = "rpc")]
    pub(crate) rpc_auth: crate::device::RpcAuth,
    /// Set where other models could be evicted: the weights that they have mapped. The load then fails
    /// with `OutOfMemory` where the model would run worse for lack of memory.
    #[serde(skip)]
    pub(crate) beside_mapped: Option<u64>,
    /// Set where the model is for one engine, whose pool is then planned in place of `parallel` chats.
    #[serde(skip)]
    pub(crate) pool: Option<PoolRequest>,
    /// Plans as if other models had given back these bytes.
    #[serde(skip)]
    pub(crate) released: u64,
    #[serde(skip)]
    on_stage: Callback,
    #[serde(skip)]
    pub(crate) cancel: Cancel,
}

impl ModelOptions {
    /// The defaults, which [`Model::load`](crate::Model::load) uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to prefer, require or avoid a GPU.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// Which back end drives the GPUs. One that is named must work, or the load fails.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// Whether a GPU must pass a self-test of what this model uses, in a helper process. That is the
    /// default, unless `LLAMA_HIP_QUALIFY` is `off`. See [`Gpu::verdict`](crate::Gpu::verdict).
    pub fn qualify(mut self, enabled: bool) -> Self {
        self.skips_self_test = !enabled;
        self
    }

    /// Uses exactly these GPUs, by their [`index`](crate::Gpu::index), and spreads the layers over them.
    /// The default is the best discrete GPU, and others too if the model needs them, or else the integrated one.
    pub fn gpus(mut self, indices: impl IntoIterator<Item = usize>) -> Self {
        self.gpus = indices.into_iter().collect();
        self
    }

    /// The share of the layers for each of [`gpus`](Self::gpus), such as `[3.0, 1.0]`.
    /// The default follows their free memory.
    pub fn gpu_split(mut self, shares: impl IntoIterator<Item = f32>) -> Self {
        self.gpu_split = shares.into_iter().collect();
        self
    }

    /// Puts this many layers on the GPU, or all if there are fewer. The default is as many as fit.
    pub fn gpu_layers(mut self, layers: usize) -> Self {
        self.gpu_layers = Some(layers);
        self
    }

    /// The most tokens in a prompt and its reply, allocated at once for each chat or session.
    ///
    /// The default is the model's trained length, or as much of it as fits; such a context starts
    /// small and grows as it fills. An `ollama:` model's `num_ctx` counts as set here.
    pub fn context_size(mut self, tokens: usize) -> Self {
        self.context_size = Some(tokens);
        self
    }

    /// How many chats, sessions or engine slots will be alive at once, from 1 to 256. The weights are
    /// placed, and the context is sized, with room for them all. The default is 1.
    pub fn parallel(mut self, contexts: usize) -> Self {
        self.parallel = Some(contexts);
        self
    }

    /// The most bytes that the model and one context may take on the GPUs, or in RAM on a CPU run.
    ///
    /// An engine's slots count as one context, and so do those that [`parallel`](Self::parallel) declares.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = Some(bytes);
        self
    }

    /// The most tokens of a prompt to evaluate at once, from 32 to 16,384. The default is the fastest
    /// that memory allows, by the GPU's measured rates.
    pub fn batch_size(mut self, tokens: usize) -> Self {
        self.batch_size = Some(tokens);
        self
    }

    /// The GPU memory for the most used of the experts that stay on the CPU; 0 turns that cache off.
    /// By default it has what the context does not need yet, where that is faster than fixed places.
    pub fn expert_cache(mut self, bytes: u64) -> Self {
        self.expert_cache = Some(bytes);
        self
    }

    /// How to store the KV cache.
    pub fn kv_cache(mut self, kind: KvCache) -> Self {
        self.kv_cache = kind;
        self
    }

    /// Turns flash attention on or off. By default it is on where the device has it and
    /// passes its self-test. Turned on, it rules out a back end that fails that.
    pub fn flash_attention(mut self, enabled: bool) -> Self {
        self.flash_attention = Some(enabled);
        self
    }

    /// Maps the file into memory, or reads it. By default it is mapped only if the CPU will compute
    /// straight from it: not if every layer is on a GPU or a server, nor if the CPU repacks the weights,
    /// nor if a GPU reads them faster from pinned RAM.
    ///
    /// Writing to a mapped file fails every later request with [`Error::Overwritten`], and can end the
    /// process during a running one. Renaming another file over it, or deleting it, is harmless.
    pub fn mmap(mut self, enabled: bool) -> Self {
        self.mmap = Some(enabled);
        self
    }

    /// The number of threads that compute on the CPU. The default is one for each physical core.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = Some(count);
        self
    }

    /// Adds a LoRA adapter from a GGUF file. A `scale` of 1 applies it as it was trained.
    ///
    /// ```
    /// # let (base, adapter) = (tests::Synthetic::llama().file(), tests::Synthetic::lora().file());
    /// let model = llama_hip::ModelOptions::new().lora(&adapter, 1.0).load(&base)?;
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn lora(mut self, path: impl Into<PathBuf>, scale: f32) -> Self {
        self.adapters.push((OsPath(path.into()), scale));
        self
    }

    /// Loads a smaller model with the same vocabulary too, which drafts the next tokens for
    /// [speculation](crate::GenerateOptions::speculate). `source` is as for [`Model::load`](crate::Model::load).
    /// It may also be a file with only a multi-token head, which then takes the place of any that the model has.
    ///
    /// ```
    /// # let (large, small) = (tests::Synthetic::llama().file(), tests::Synthetic::llama().layers(1).file());
    /// let model = llama_hip::ModelOptions::new().draft(&small).load(&large)?;
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn draft(mut self, source: impl AsRef<OsStr>) -> Self {
        self.draft = Some(OsPath(source.as_ref().into()));
        self
    }

    /// Whether to spend memory on [speculation](crate::GenerateOptions::speculate): on a draft head or model,
    /// and on rolling a recurrent state back. The default is yes, where no layer must leave the GPU for that.
    pub fn speculate(mut self, enabled: bool) -> Self {
        self.speculate = Some(enabled);
        self
    }

    /// Sees pictures through this GGUF, often named `mmproj`. An `hf:` or `ollama:` name, or an
    /// import, brings its own.
    #[cfg(feature = "pictures")]
    pub fn projector(mut self, path: impl Into<PathBuf>) -> Self {
        self.projector = Some(OsPath(path.into()));
        self
    }

    /// Whether to fetch and load the projector that comes with a model. The default is yes.
    #[cfg(feature = "pictures")]
    pub fn pictures(mut self, enabled: bool) -> Self {
        self.skips_projector = !enabled;
        self
    }

    /// Puts the layers that this machine's GPUs have no room for on these [servers](crate::RpcServer),
    /// each `HOST:PORT`, filling one after another. What is still left goes to the CPU.
    ///
    /// **If a connection is lost, ggml ends the process**, and if a server falls silent it waits for ever.
    #[cfg(feature = "rpc")]
    pub fn rpc(mut self, addresses: impl IntoIterator<Item: Into<String>>) -> Self {
        self.rpc = addresses.into_iter().map(Into::into).collect();
        self
    }

    /// The key of those servers, or none. The default is this user's own.
    #[cfg(feature = "rpc")]
    pub fn rpc_auth(mut self, auth: crate::device::RpcAuth) -> Self {
        self.rpc_auth = auth;
        self
    }

    /// Calls `report` from the start and through every stage: the GPU's self-test, a download, an import
    /// and the weights.
    ///
    /// ```
    /// # let path = tests::Synthetic::llama().file();
    /// let model = llama_hip::ModelOptions::new()
    ///     .on_stage(|now| eprintln!("{:?} {}: {} of {} bytes", now.stage, now.name, now.done, now.total))
    ///     .load(&path)?;
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn on_stage(mut self, report: impl Fn(FetchProgress<'_>) + Send + Sync + 'static) -> Self {
        self.on_stage.0 = Some(Arc::new(report));
        self
    }

    /// Ends a download, an import or the load with [`Error::Cancelled`] when `cancel` is raised.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }

    /// Checks the values now, as loading would.
    pub fn validate(&self) -> Result<()> {
        Error::check_range(
            "context_size",
            self.context_size.unwrap_or(2),
            2..=MAX_CONTEXT,
        )?;
        let batch = self.batch_size.unwrap_or(ContextParams::USUAL_BATCH);
        Error::check_range("batch_size", batch, ContextParams::DRAFT_ROWS..=MAX_BATCH)?;
        Error::check_range("parallel", self.parallel.unwrap_or(1), 1..=MAX_PARALLEL)?;
        Error::check_range(
            "threads",
            self.threads.unwrap_or(1),
            1..=Native::MAX_THREADS,
        )?;
        for &(_, scale) in &self.adapters {
            Error::check_range("lora", scale, -100.0..=100.0)?;
        }
        for &share in &self.gpu_split {
            Error::check_range("gpu_split", share, 1e-6..=1e12)?;
        }
        crate::device::check_addresses(&self.rpc)?;
        if !self.gpu_split.is_empty() && !self.rpc.is_empty() {
            let fix = "leave it out, and limit each server's memory instead";
            return Err(Error::invalid(
                "gpu_split",
                "it cannot be used with RPC servers",
                fix,
            ));
        }
        if !self.gpu_split.is_empty() && self.gpu_split.len() != self.gpus.len() {
            let problem = format!(
                "there are {} shares for {} GPUs",
                self.gpu_split.len(),
                self.gpus.len()
            );
            return Err(Error::invalid(
                "gpu_split",
                problem,
                "name the GPUs, and give one share for each",
            ));
        }
        if self.device == Device::Cpu && !self.gpus.is_empty() {
            return Err(Error::invalid(
                "gpus",
                "the device is the CPU",
                "choose either GPUs or the CPU",
            ));
        }
        if self.device == Device::Cpu && self.backend != Backend::Auto {
            return Err(Error::invalid(
                "backend",
                "the device is the CPU",
                "choose either a GPU's back end or the CPU",
            ));
        }
        if self.device == Device::Gpu && self.gpu_layers == Some(0) {
            return Err(Error::invalid(
                "gpu_layers",
                "it is 0, and a GPU is required",
                "leave it unset, or choose the CPU",
            ));
        }
        if self.flash_attention == Some(false) && self.has_quantised_cache() {
            return Err(Error::invalid(
                "kv_cache",
                "a quantised cache needs flash attention",
                "leave flash attention on, or use F16",
            ));
        }
        Ok(())
    }

    /// Says whether to go on.
    pub(crate) fn report(&self, progress: FetchProgress<'_>) -> ControlFlow<()> {
        (self.on_stage.0.iter()).for_each(|report| report(progress));
        match self.cancel.is_cancelled() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    /// These, and the model's own defaults where they say nothing.
    pub(crate) fn over(&self, defaults: &ModelDefaults) -> Self {
        Self {
            context_size: self.context_size.or(defaults.context_size),
            ..self.clone()
        }
    }

    pub(crate) fn speculates(&self) -> bool {
        self.speculate != Some(false)
    }

    pub(crate) fn for_draft(&self) -> Self {
        Self {
            gpu_layers: self.gpu_layers.filter(|&layers| layers == 0),
            context_size: Some(DRAFT_CONTEXT.min(self.context_size.unwrap_or(usize::MAX))),
            batch_size: Some(ContextParams::USUAL_BATCH),
            expert_cache: Some(0),
            pool: None,
            adapters: Vec::new(),
            projector: None,
            rpc: Vec::new(),
            skips_projector: true,
            speculate: Some(false),
            ..self.clone()
        }
    }

    pub(crate) fn device_request(&self) -> DeviceRequest<'_> {
        DeviceRequest {
            device: if self.gpu_layers == Some(0) {
                Device::Cpu
            } else {
                self.device
            },
            backend: self.backend,
            named: &self.gpus,
            needs_flash_attention: self.flash_attention == Some(true) || self.has_quantised_cache(),
            self_tests: !self.skips_self_test,
            ..DeviceRequest::new(&self.cancel)
        }
    }

    pub(crate) fn thread_count(&self, native: Native) -> usize {
        self.threads.unwrap_or_else(|| native.physical_cores())
    }

    fn has_quantised_cache(&self) -> bool {
        matches!(self.kv_cache, KvCache::Q8_0 | KvCache::Q4_0)
    }
}

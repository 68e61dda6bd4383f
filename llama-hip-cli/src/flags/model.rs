//! How to load a model.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ValueEnum, ValueHint};
use llama_hip::{
    Backend, Builder, Device, Diagnostic, Error, KvCache, Model, ModelOptions, RpcAuth, Source,
    SourceError,
};

use super::name::{ModelName, lookup};
use super::setting::{Settable, Setting};
use crate::usage_error::UsageError;
use crate::{interrupt, overwrite, progress};

#[derive(Debug, clap::Args)]
pub struct ModelFlags {
    #[command(flatten)]
    pub name: ModelName,

    #[command(flatten)]
    pub loading: LoadFlags,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct LoadFlags {
    /// Where to run.
    #[arg(long, default_value = "auto", ignore_case = true)]
    pub device: DeviceName,

    /// What drives the GPU.
    #[arg(long, default_value = "auto", ignore_case = true)]
    backend: BackendName,

    /// The most tokens in a prompt and its answer [default: as many as fit].
    #[arg(short, long, value_name = "TOKENS")]
    ctx: Option<usize>,

    /// Threads that compute on the CPU [default: one for each core].
    #[arg(short, long, value_name = "N")]
    threads: Option<usize>,

    /// Layers to put on the GPU [default: as many as fit].
    #[arg(long, value_name = "N")]
    gpu_layers: Option<usize>,

    /// The GPUs to spread over, by their numbers in `llama-hip doctor` [default: as few as the model needs].
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    gpus: Vec<usize>,

    /// Each GPU's share of the layers, such as 3,1 [default: by free memory].
    #[arg(long, value_name = "N,N", value_delimiter = ',', requires = "gpus")]
    gpu_split: Vec<f32>,

    /// Also use these machines' `llama-hip rpc-server`s, for what the local GPUs cannot hold.
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    rpc: Vec<String>,

    /// Use no key with the --rpc servers, as llama.cpp's own rpc-server needs.
    #[arg(long)]
    no_auth: bool,

    /// The most memory for the model and its context, such as 6GiB.
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_budget: Option<u64>,

    /// The most tokens of a prompt to evaluate at once [default: by the GPU's rates].
    #[arg(long, value_name = "TOKENS")]
    batch: Option<usize>,

    /// GPU memory for the most used of the experts on the CPU; 0 for none [default: what is spare].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    expert_cache: Option<u64>,

    /// How to store the KV cache.
    #[arg(long, value_name = "TYPE", default_value = "f16", ignore_case = true)]
    kv_cache: KvCacheName,

    /// Flash attention [default: on where the device has it].
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    flash_attention: Option<bool>,

    /// Read the file, instead of mapping it into memory.
    #[arg(long)]
    no_mmap: bool,

    /// A LoRA adapter; may be repeated.
    #[arg(long, value_name = "FILE")]
    lora: Vec<PathBuf>,

    /// The strength of the adapters.
    #[arg(long, value_name = "N", default_value_t = 1.0, requires = "lora")]
    lora_scale: f32,

    /// A multi-token head, or a smaller model with the same vocabulary, which drafts the next tokens for --speculate.
    #[arg(long, value_name = "MODEL", value_hint = ValueHint::AnyPath)]
    pub draft: Option<OsString>,

    /// The picture encoder of a local GGUF, often named mmproj [default: any that comes with the model].
    #[arg(long, value_name = "FILE", alias = "mmproj")]
    projector: Option<PathBuf>,

    /// Leave out the picture encoder that comes with the model.
    #[arg(long, conflicts_with = "projector")]
    no_pictures: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DeviceName {
    /// A GPU if one can be used, or else the CPU, with the reason.
    Auto,
    /// A GPU, or else fail with the reason.
    Gpu,
    /// The CPU. No GPU library is loaded.
    Cpu,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum BackendName {
    /// The faster of HIP and Vulkan that is built and passes its self-test.
    Auto,
    /// HIP, or else fail with the reason.
    #[value(alias = "rocm")]
    Hip,
    /// Vulkan, or else fail with the reason.
    Vulkan,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "snake_case")]
enum KvCacheName {
    F32,
    F16,
    Q8_0,
    Q4_0,
}

impl From<DeviceName> for Device {
    fn from(name: DeviceName) -> Self {
        match name {
            DeviceName::Auto => Self::Auto,
            DeviceName::Gpu => Self::Gpu,
            DeviceName::Cpu => Self::Cpu,
        }
    }
}

impl From<BackendName> for Backend {
    fn from(name: BackendName) -> Self {
        match name {
            BackendName::Auto => Self::Auto,
            BackendName::Hip => Self::Hip,
            BackendName::Vulkan => Self::Vulkan,
        }
    }
}

impl ModelFlags {
    pub fn load(&self) -> Result<Model> {
        self.load_through(self.loading.backend.into())
    }

    pub fn leaves_backend_open(&self) -> bool {
        matches!(self.loading.backend, BackendName::Auto)
    }

    pub fn load_through(&self, backend: Backend) -> Result<Model> {
        let options = self.loading.options()?.backend(backend);
        load(options, lookup(&self.name.name)?)
    }
}

/// With progress on standard error, and until Ctrl-C.
pub fn load(options: ModelOptions, source: Source) -> Result<Model> {
    overwrite::explain_lost_pages();
    let display = Mutex::new(progress::Stages::default());
    let options = options.on_stage(move |progress| {
        (display.lock().iter_mut()).for_each(|display| display.show(progress));
    });
    Ok(interrupt::cancelling(|cancel| {
        options.cancel(cancel).load(source)
    })?)
}

impl LoadFlags {
    pub fn options(&self) -> Result<ModelOptions, UsageError> {
        // clap checks these for the command line, and not for a file.
        let conflict = |cause, fix| Err(UsageError(Diagnostic::new(cause, fix)));
        if self.no_pictures && self.projector.is_some() {
            return conflict("--no-pictures cannot be used with --projector", "keep one");
        } else if self.lora.is_empty() && self.lora_scale != 1.0 {
            return conflict("--lora-scale needs --lora", "name an adapter");
        }
        // A draft that cannot be found fails its own model's load, and no other's.
        let draft = self.draft.as_ref().map(|name| {
            let found = Source::parse(name).and_then(|source| source.lookup());
            let found = found.inspect_err(|error| tracing::warn!("--draft: {error}"));
            found.map_or_else(|_| name.clone(), |source| source.to_os_string())
        });
        let options = self.unchecked().with(draft, ModelOptions::draft);
        options.validate()?;
        if self.device == DeviceName::Cpu && self.gpu_layers.is_some_and(|layers| layers > 0) {
            tracing::warn!("--gpu-layers has no use with --device cpu");
        }
        Ok(options)
    }

    /// For a caller that fetches before it loads: spares a download that could not be used.
    pub fn check_gpu_before_fetching(&self, source: &Source) -> Result<()> {
        let is_at_stake = self.device == DeviceName::Gpu && self.rpc.is_empty();
        if is_at_stake && matches!(source.find(), Err(SourceError::NotFetched { .. })) {
            llama_hip::no_gpu_reason()?.map_or(Ok(()), |reason| Err(Error::NoGpu(reason)))?;
        }
        Ok(())
    }

    fn unchecked(&self) -> ModelOptions {
        let adapters = self.lora.iter().map(|path| (path, self.lora_scale));
        ModelOptions::new()
            .device(self.device.into())
            .backend(self.backend.into())
            .kv_cache(match self.kv_cache {
                KvCacheName::F32 => KvCache::F32,
                KvCacheName::F16 => KvCache::F16,
                KvCacheName::Q8_0 => KvCache::Q8_0,
                KvCacheName::Q4_0 => KvCache::Q4_0,
            })
            .gpus(self.gpus.iter().copied())
            .gpu_split(self.gpu_split.iter().copied())
            .rpc(self.rpc.iter().filter(|address| !address.trim().is_empty()))
            .with(self.no_auth.then_some(RpcAuth::Off), ModelOptions::rpc_auth)
            .pictures(!self.no_pictures)
            .with(self.projector.as_ref(), ModelOptions::projector)
            .with(self.ctx, ModelOptions::context_size)
            .with(self.threads, ModelOptions::threads)
            .with(self.gpu_layers, ModelOptions::gpu_layers)
            .with(self.memory_budget, ModelOptions::memory_budget)
            .with(self.batch, ModelOptions::batch_size)
            .with(self.expert_cache, ModelOptions::expert_cache)
            .with(self.flash_attention, ModelOptions::flash_attention)
            .with(self.no_mmap.then_some(false), ModelOptions::mmap)
            .with(adapters, |options, (path, scale)| options.lora(path, scale))
    }
}

impl Settable for LoadFlags {
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool, Diagnostic> {
        match setting.name() {
            "device" => self.device = setting.choice()?.unwrap_or(DeviceName::Auto),
            "backend" => self.backend = setting.choice()?.unwrap_or(BackendName::Auto),
            "ctx" => self.ctx = setting.parse()?,
            "threads" => self.threads = setting.parse()?,
            "gpu-layers" => self.gpu_layers = setting.parse()?,
            "gpus" => self.gpus = setting.list(str::parse::<usize>)?,
            "gpu-split" => self.gpu_split = setting.list(str::parse::<f32>)?,
            "rpc" => self.rpc = setting.texts()?,
            "no-auth" => self.no_auth = setting.switch()?,
            "memory-budget" => self.memory_budget = setting.one(size)?,
            "batch" => self.batch = setting.parse()?,
            "expert-cache" => self.expert_cache = setting.one(size)?,
            "kv-cache" => self.kv_cache = setting.choice()?.unwrap_or(KvCacheName::F16),
            "flash-attention" => self.flash_attention = setting.one(BoolishValueParser::new())?,
            "no-mmap" => self.no_mmap = setting.switch()?,
            "lora" => self.lora = setting.paths()?,
            "lora-scale" => self.lora_scale = setting.parse()?.unwrap_or(1.0),
            "draft" => self.draft = setting.path()?.map(Into::into),
            "projector" => self.projector = setting.path()?,
            "no-pictures" => self.no_pictures = setting.switch()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

pub fn size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::parse_size(text)
}

//! Which model, and how to load it.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ValueEnum, ValueHint};
use llama_hip::{Backend, Device, Error, KvCache, Model, ModelOptions, Source};

use super::{Builder, WrongCall};
use crate::{interrupt, overwrite, progress};

#[derive(Debug, clap::Args)]
pub struct ModelName {
    /// A GGUF file, a model's folder, hf:OWNER/REPO[@REVISION][:QUANT], a huggingface.co address or ollama:NAME[:TAG].
    #[arg(value_name = "MODEL", value_hint = ValueHint::AnyPath, help_heading = None)]
    #[allow(rustdoc::broken_intra_doc_links, reason = "it is help text")]
    name: OsString,
}

impl ModelName {
    /// The name as it was given, without the folders of a path.
    pub fn title(&self) -> String {
        let path = Path::new(&self.name);
        let file = path.file_name().filter(|_| path.exists());
        file.unwrap_or(&self.name).to_string_lossy().into_owned()
    }

    /// Downloads or imports the model if need be, and gives its GGUF file.
    pub fn fetch(&self) -> Result<PathBuf> {
        fetch(&self.name)
    }
}

fn fetch(name: &OsStr) -> Result<PathBuf> {
    let (source, mut display) = (Source::parse(name)?, progress::Fetching::default());
    Ok(interrupt::cancelling(|cancel| {
        source.fetch_with_progress(|progress| {
            display.show(progress);
            if cancel.is_cancelled() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    })?)
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct ModelFlags {
    #[command(flatten)]
    pub name: ModelName,

    /// Where to run.
    #[arg(long, default_value = "auto", ignore_case = true)]
    device: DeviceName,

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

    /// The GPUs to spread over, by their numbers in `llama-hip doctor` [default: the best one].
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    gpus: Vec<usize>,

    /// Each GPU's share of the layers, such as 3,1 [default: by free memory].
    #[arg(long, value_name = "N,N", value_delimiter = ',', requires = "gpus")]
    gpu_split: Vec<f32>,

    /// The most memory for the model and its context, such as 6GiB.
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    memory_budget: Option<u64>,

    /// How to store the attention cache.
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

    /// A smaller model with the same vocabulary, which guesses the next tokens for --speculate.
    #[arg(long, value_name = "MODEL", value_hint = ValueHint::AnyPath)]
    draft: Option<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum DeviceName {
    /// A GPU if one can be used, or else the CPU, with the reason.
    Auto,
    /// A GPU, or else fail with the reason.
    Gpu,
    /// The CPU. No GPU library is loaded.
    Cpu,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum BackendName {
    /// The first of HIP and Vulkan that is built and passes its check.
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

impl ModelFlags {
    pub fn load(&self) -> Result<Model> {
        self.load_with(|_, options| options)
    }

    /// Lets `adjust` see the model's file before it is loaded.
    pub fn load_with(
        &self,
        adjust: impl FnOnce(&Path, ModelOptions) -> ModelOptions,
    ) -> Result<Model> {
        let options = self.options();
        options.validate().map_err(WrongCall::from)?;
        if self.device == DeviceName::Cpu && self.gpu_layers.is_some_and(|layers| layers > 0) {
            tracing::warn!("--gpu-layers has no use with --device cpu");
        }
        // A required GPU that is absent should not cost a download.
        if self.device == DeviceName::Gpu
            && let Some(reason) = llama_hip::no_gpu_reason()?
        {
            return Err(Error::NoGpu(reason).into());
        }
        let path = self.name.fetch()?;
        let draft = self.draft.as_deref().map(fetch).transpose()?;
        let options = options.with(draft, ModelOptions::draft);
        overwrite::explain_lost_pages();
        let options = adjust(&path, options).on_progress(progress::loading());
        Ok(interrupt::cancelling(|cancel| {
            options.cancel(cancel).load(path)
        })?)
    }

    fn options(&self) -> ModelOptions {
        let adapters = self.lora.iter().map(|path| (path, self.lora_scale));
        ModelOptions::new()
            .device(match self.device {
                DeviceName::Auto => Device::Auto,
                DeviceName::Gpu => Device::Gpu,
                DeviceName::Cpu => Device::Cpu,
            })
            .backend(match self.backend {
                BackendName::Auto => Backend::Auto,
                BackendName::Hip => Backend::Hip,
                BackendName::Vulkan => Backend::Vulkan,
            })
            .kv_cache(match self.kv_cache {
                KvCacheName::F32 => KvCache::F32,
                KvCacheName::F16 => KvCache::F16,
                KvCacheName::Q8_0 => KvCache::Q8_0,
                KvCacheName::Q4_0 => KvCache::Q4_0,
            })
            .gpus(self.gpus.iter().copied())
            .gpu_split(self.gpu_split.iter().copied())
            .with(self.ctx, ModelOptions::context_size)
            .with(self.threads, ModelOptions::threads)
            .with(self.gpu_layers, ModelOptions::gpu_layers)
            .with(self.memory_budget, ModelOptions::memory_budget)
            .with(self.flash_attention, ModelOptions::flash_attention)
            .with(self.no_mmap.then_some(false), ModelOptions::mmap)
            .with(adapters, |options, (path, scale)| options.lora(path, scale))
    }
}

//! The flags that each served model has for itself.

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::Result;
use llama_hip::{Builder, Diagnostic, EngineOptions};
use llama_hip_server::ModelConfig;
use llama_hip_server::spelling::parse_duration;

use crate::flags::setting::{Settable, Setting};
use crate::flags::{LoadFlags, SamplingFlags, TemplateFlags, size};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Each model")]
pub struct ServedFlags {
    /// How many requests generate at once, each with a context of --ctx tokens.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,

    /// How many more may wait. Past that, a request gets 429.
    #[arg(long, value_name = "N", default_value_t = 64)]
    queue: u16,

    /// The most RAM for conversations that have left their slots, such as 4GiB; 0 keeps none
    /// [default: half of what the model leaves, up to 8GiB].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    prompt_cache: Option<u64>,

    /// Embed the start of a text that is longer than the model's window, instead of refusing it.
    #[arg(long)]
    truncate: bool,

    /// Unload the model when it has been idle this long, such as 90s or 1h; 0 never does
    /// [default: 5m, or never for a server's only model].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    pub template: TemplateFlags,

    #[command(flatten)]
    pub loading: LoadFlags,
}

impl ServedFlags {
    pub fn config(&self, name: &str, source: &OsStr) -> Result<ModelConfig> {
        let engine = EngineOptions::new()
            .parallel(self.parallel.into())
            .queue(self.queue.into())
            .with(self.prompt_cache, EngineOptions::prompt_cache);
        Ok(ModelConfig::new(name, source)
            .chat(
                self.template
                    .without_file()?
                    .generate(self.sampling.options()?),
            )
            .load(
                self.loading
                    .options()?
                    .speculate(self.sampling.speculates()),
            )
            .engine(engine)
            .truncate(self.truncate)
            .with(self.template.template.as_ref(), ModelConfig::template_file)
            .with(self.idle_timeout, ModelConfig::idle_timeout))
    }
}

impl Settable for ServedFlags {
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool, Diagnostic> {
        match setting.name() {
            "parallel" => {
                self.parallel = setting
                    .one(clap::value_parser!(u16).range(1..=256))?
                    .unwrap_or(4)
            }
            "queue" => self.queue = setting.parse()?.unwrap_or(64),
            "prompt-cache" => self.prompt_cache = setting.one(size)?,
            "truncate" => self.truncate = setting.switch()?,
            "idle-timeout" => self.idle_timeout = setting.one(parse_duration)?,
            _ => {
                return Ok(self.sampling.set(setting)?
                    || self.template.set(setting)?
                    || self.loading.set(setting)?);
            }
        }
        Ok(true)
    }
}

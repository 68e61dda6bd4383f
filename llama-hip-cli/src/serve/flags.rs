//! The flags of `serve`. A configuration file has the same names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;

use super::http::AccessFlags;
use super::model_flags::{ServedFlags, duration};
use crate::flags::size;

/// Serve models through the HTTP APIs of OpenAI, Anthropic and Ollama. The sampling flags set the requests' defaults.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// GGUF files, models' folders, or hf: and ollama: names. A request's `model` chooses among several.
    #[arg(value_name = "MODEL", value_hint = ValueHint::AnyPath, required_unless_present_any = ["config", "all"])]
    pub models: Vec<OsString>,

    /// A TOML file of these flags, with a table of its own for each model.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Also serve each model that `llama-hip list` shows.
    #[arg(long)]
    pub all: bool,

    /// The model's name in requests and answers; one for each MODEL [default: MODEL, or its file's name].
    #[arg(long, value_name = "NAME")]
    pub alias: Vec<String>,

    /// The address to listen on; 0.0.0.0 lets other machines in.
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,

    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 8080)]
    pub port: u16,

    /// The most memory for all loaded models together, such as 20GiB [default: what is free].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub total_memory: Option<u64>,

    /// The most models that are loaded at once [default: as many as fit].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_loaded: Option<u16>,

    /// Restart a model that has work and makes no progress for this long.
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = patience)]
    pub hang_timeout: Duration,

    #[command(flatten)]
    pub served: ServedFlags,

    #[command(flatten)]
    pub access: AccessFlags,
}

fn patience(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|time| time.as_secs() >= 2)
        .ok_or("it must be at least 2 seconds")
}
